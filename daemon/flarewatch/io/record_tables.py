"""Records as astropy tables. Each column's type follows from the record's own declaration."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, QTable
from astropy.time import Time
from msgspec import Struct, inspect

TIMES = {"start", "stop", "time", "onset", "since"}

UNITS = {
    r".*flux(_error|_upper_limit)?": "cm-2 s-1",
    r"dnde.*": "cm-2 s-1 TeV-1",
    r"(?!log10_)(.*_)?(energy|e_min|e_ref|e_max)": "TeV",
    r"ra|dec|zenith|position_error": "deg",
    r"livetime": "s",
    r"baseline_rate": "s-1",
    r"false_alarms_per_year": "yr-1",
}
"""By the pattern of a column's name. The others are pure numbers."""


def record_table(records: Sequence[Struct], kind: type[Struct]) -> QTable:
    """One row a record. What is unknown is NaN in a column of floats, and masked in any other.

    A part such as `baseline` becomes the columns `baseline_flux`, `baseline_origin` and so on.
    Lists of parts are left to `parts_table`.
    """
    return QTable(dict(_columns(records, inspect.type_info(kind))), copy=False)


def parts_table(records: Sequence[Any], kind: type[Struct], name: str) -> QTable:
    """One row for each item of a record's list, such as `points`, after the record's own keys."""
    declared: Any = inspect.type_info(kind)
    fields = {field.name: _without_none(field.type) for field in declared.fields}
    owners = [record for record in records for _ in getattr(record, name)]
    columns = {
        key: _column(key, [getattr(owner, key) for owner in owners], fields[key])
        for key in ("id", "telescope", "target", "start", "stop")
    }
    parts = [part for record in records for part in getattr(record, name)]
    return QTable(columns | dict(_columns(parts, fields[name].item_type)), copy=False)


def _columns(rows: Sequence[Any], kind: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in kind.fields:
        name, field_type = prefix + field.name, _without_none(field.type)
        values = [getattr(row, field.name, None) for row in rows]
        match field_type:
            case inspect.StructType():
                yield from _columns(values, field_type, f"{name}_")
            case inspect.BytesType() | inspect.ListType(item_type=inspect.StructType()):
                pass
            case _:
                yield name, _column(name, values, field_type)


def _column(name: str, values: list[Any], kind: Any) -> Any:
    unit = next((unit for pattern, unit in UNITS.items() if re.fullmatch(pattern, name)), None)
    missing = np.array([value is None for value in values], bool)
    match kind:
        case inspect.FloatType():
            return Column(np.array(values, float), unit=unit)
        case inspect.StrType() if name in TIMES:
            return _times(values, missing)
        case inspect.ListType(item_type=item) if _without_none(item) == inspect.FloatType():
            # The arrays differ in length, and astropy can give such a column no unit.
            return _objects([np.array(value or (), float) for value in values], unit)
        case inspect.ListType() | inspect.DictType():
            return _objects(values)
    types: dict[type, type] = {inspect.IntType: int, inspect.BoolType: bool}
    plain = types.get(type(kind), str)
    data: Any = np.array([plain() if value is None else value for value in values], plain)
    return MaskedColumn(data, mask=missing) if missing.any() else Column(data)


def _times(texts: list[str | None], missing: Any) -> Time:
    iso = np.array([(text or "2000-01-01T00:00:00").removesuffix("Z") for text in texts], str)
    times = Time(iso, format="isot", scale="utc")
    if missing.any():
        times[missing] = np.ma.masked
    return times


def _objects(values: list[Any], description: str | None = None) -> Column:
    return Column(np.fromiter(values, object, len(values)), description=description)


def _without_none(kind: Any) -> Any:
    if isinstance(kind, inspect.UnionType):
        return next(each for each in kind.types if not isinstance(each, inspect.NoneType))
    return kind
