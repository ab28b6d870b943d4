"""Records inside saved state.

Files and webhooks cannot take part in a commit. So the records of the last one are saved with the
state, and a successor, which cannot know whether they were delivered, delivers them again.
"""

import msgspec

from flarewatch.data.records import RECORD_KINDS, Record

_TYPES = {kind.encode(): record_type for record_type, kind in RECORD_KINDS.items()}


def pack(record: Record) -> bytes:
    return RECORD_KINDS[type(record)].encode() + b" " + msgspec.json.encode(record)


def unpack(packed: bytes) -> Record:
    kind, _, text = packed.partition(b" ")
    return msgspec.json.decode(text, type=_TYPES[kind])
