"""Where the values in a call's arguments came from, for `needs_source`.

`values` takes arguments apart, `sources` holds what a run may trust, `text` says whether a value stands whole
in a text, and `origins` tells an approver where an untrusted one appeared.
"""
