"""The operator's commands on a stream. They travel with the input, and take effect in its order."""

from msgspec import Struct

from flarewatch.data.messages import UNKNOWN, StreamKey


class Control(
    Struct, kw_only=True, tag_field="control", omit_defaults=True, forbid_unknown_fields=True
):
    """A JSON message about one stream that holds no events."""

    telescope: str = UNKNOWN
    target: str = UNKNOWN

    @property
    def stream(self) -> StreamKey:
        return StreamKey(self.telescope.strip() or UNKNOWN, self.target.strip() or UNKNOWN)


class Reset(Control, tag="reset"):
    """The stream starts afresh, and keeps only its history."""


class Forget(Control, tag="forget"):
    """The stream and its history are removed."""


Command = Reset | Forget
