"""What all parts of the configuration have in common."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0, lt=1e30)]
NonNegative = Annotated[float, Meta(ge=0, lt=1e30)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table. A field of type `Path` is resolved from the configuration file's folder."""
