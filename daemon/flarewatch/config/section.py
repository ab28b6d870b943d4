"""What all parts of the configuration have in common."""

from typing import Annotated, Any

from msgspec import Meta, Struct, inspect

Positive = Annotated[float, Meta(gt=0, lt=1e30)]
NonNegative = Annotated[float, Meta(ge=0, lt=1e30)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table. A field of type `Path` is resolved from the configuration file's folder."""


def spell_choices(value: Any, kind: inspect.Type | None, key: str = "") -> Any:
    """The parsed TOML with each choice, such as "gev" or "TT", in the section's own letter case."""
    match kind, value:
        case inspect.UnionType(types=kinds), _:
            for each in kinds:
                value = spell_choices(value, each, key)
        case inspect.StructType(fields=fields), dict():
            types = {field.encode_name: field.type for field in fields}
            return {name: spell_choices(v, types.get(name), name) for name, v in value.items()}
        case inspect.LiteralType(values=choices), str():
            spelling = {str(choice).lower(): str(choice) for choice in choices}
            if value.lower() not in spelling:
                raise ValueError(f"{key} is {value!r}, not one of {', '.join(spelling.values())}")
            return spelling[value.lower()]
    return value
