"""Compressing a chat's events. Each message is a run, and a short run's journal is mostly field names."""

import base64
import zlib

from remit.errors import StoreError

MARK = "~"
"""Starts a column that is compressed. Neither JSON nor a value with large parts can start so."""

_DICTIONARY = (
    b'@[[{"type":"created","at":17,"workflow":"","version":"1","input":null,"context":{},"subject":null,'
    b'"budgets":[{"model_calls":500,"tool_calls":2000,"active_seconds":3600.0}],"seed":,"format":2,"chat":"'
    b'","seq":0}],[[[0,"input"],"[{"type":"chat","at":18,"position":,"spent":{"active_seconds":"","usd":"0.0'
    b'","tokens":"","model_calls":"","tool_calls":""},"seq":1}]@[[{"type":"wake","at":,"t":0.000,"seq":2},'
    b'{"type":"enter","after":2,"id":"The run (by default)#1","value":{"budget":{"model_calls":500,'
    b'"tool_calls":2000,"active_seconds":3600.0}},"kind":"run","name":"The run (by default)","scope":null,'
    b'"seq":3},{"type":"enter","after":2,"id":"The chat#1","value":{"input":[null],"instructions":null,'
    b'"tools":null,"schema":null,"examples":[],"require":[],"compact_after":null,"max_turns":20,'
    b'"max_repeats":3,"max_depth":1},"kind":"agent","name":"","scope":"The run (by default)#1","seq":4},'
    b'[[[2,"value","tools"],"[[2,"value","instructions"],"[[2,"value","input",0],"[[[0,"value","text"],"'
    b'{"type":"call","after":,"id":"check:#1","kind":"check","name":"","value":{"verdict":"go"},'
    b'{"type":"call","after":,"id":"tool:#1","kind":"tool","name":"","arguments":{"},"reserved":'
    b'{"tool_calls":1},"effect":"write","key":"","approved_by":[],"usage":{"tool_calls":1},"seq":'
    b'[{"type":"settled","after":,"key":"{"type":"post","after":,"key":"{"type":"exit","after":,"id":"'
    b'{"type":"end","at":,"status":"done","output":null,[[[2,"output"],"'
    b'{"type":"call","after":,"id":"model:#1","kind":"model","name":"","scope":"","model":"","reserved":'
    b'{"input_tokens":,"output_tokens":4096,"model_calls":1,"estimated_calls":1,"unpriced_calls":1},"seq":'
    b'[{"type":"result","call":"model:#1","at":,"t":0.0,"status":"ok","value":{"text":"calls":[["",'
    b'"stop":"end","model":""},"usage":{"input_tokens":,"output_tokens":,"cache_read_tokens":,"model_calls":1'
)
"""Stored journals cannot be read without these very bytes, so they must never change."""


def deflate(text: str) -> str:
    packer = zlib.compressobj(wbits=13, memLevel=4, zdict=_DICTIONARY)  # larger tables are slow to set up
    return MARK + base64.b64encode(packer.compress(text.encode()) + packer.flush()).decode()


def inflate(column: str) -> str:
    try:
        return zlib.decompressobj(zdict=_DICTIONARY).decompress(base64.b64decode(column[1:])).decode()
    except (zlib.error, ValueError):
        raise StoreError("The store is corrupt: a record cannot be decompressed. Restore a backup.") from None
