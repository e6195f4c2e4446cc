"""Matching today's code to a journal that earlier code wrote.

An id holds a hash of its call's input. Where a deploy has changed that hash, and the call is recognisably
the same, the call takes the id that the journal has for it.
"""
