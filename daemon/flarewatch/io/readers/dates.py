"""Dates and times written as text. Arrow reads plain ISO 8601, and dateutil all other spellings."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from csea.arrays import Floats
from flarewatch.config.columns import DateOrder
from flarewatch.data.errors import InputError

DATED = r"^\d+[-/.]\d+[-/.]\d|:|[A-Za-z]{3}.*\d|^\d{8}T"
"""Tells a date from a plain number."""

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
_SHORT_FIRST = re.compile(r"(?<![\d:./-])(\d\d?)[-/.](\d\d?)[-/.](\d\d\d\d|\d\d)(?!\d)")
_SECONDS = r"(\d:\d\d):\d\d([.,]\d+)?"


def date_readings(text: pa.Array, order: Callable[[], list[DateOrder]]) -> Floats:
    """Seconds since 1970, and NaN for null. `order` is asked only about the likes of 01/02/2026."""
    minutes = _minutes(text)
    starts: list[float | None] = []
    for minute in minutes.dictionary.to_pylist():
        orders = order() if _SHORT_FIRST.search(minute) else ORDERS[:1]
        readings = {each: _reading(minute, each) for each in orders}
        if len(found := set(readings.values()) - {None}) != 1:
            written = text[pc.index(minutes.dictionary_decode(), minute).as_py()].as_py()[:60]
            choices = " or ".join(f'"{each}"' for each in orders if readings[each] is not None)
            raise InputError(
                f"holds {written!r}, and no date shows which number is the day. Write the year "
                f"first, or set date_order = {choices} under [columns]."
                if found
                else f"holds {written!r}, which is not a time, or not in the order of the other "
                "dates. Write Unix seconds, or the year first: 2024-01-31T22:05:00Z."
            )
        starts += found
    seconds = pc.extract_regex(text, r"\d:\d\d:(?P<seconds>\d\d(?:[.,]\d+)?)").flatten()[0]
    seconds = pc.replace_substring(seconds, ",", ".").cast(pa.float64()).fill_null(0)
    seconds = pc.min_element_wise(seconds, 59.999999)  # Unix time has no room for a leap second
    readings = pc.add(pa.array(starts, pa.float64()).take(minutes.indices), seconds)
    return readings.to_numpy(zero_copy_only=False).astype(np.float64)


def possible_orders(texts: Iterable[pa.Array]) -> list[DateOrder]:
    """The orders of day, month and year that fit all the dates. It stops when one is left."""
    orders = list(ORDERS)
    for text in texts:
        for minute in filter(_SHORT_FIRST.search, _minutes(text).dictionary.to_pylist()):
            orders = [each for each in orders if _reading(minute, each) is not None] or orders
            if len(orders) == 1:
                return orders
    return orders


def _minutes(text: pa.Array) -> pa.DictionaryArray:
    """Without their seconds, a night's times are so few that dateutil's slowness does not count."""
    return pc.replace_substring_regex(text, _SECONDS, r"\1").dictionary_encode()


def _reading(text: str, order: DateOrder) -> float | None:
    """None where dateutil would guess: at a missing part, a zone's name or another order."""
    numbers = _SHORT_FIRST.search(text)
    text = re.sub(r"(?i)(UTC|GMT)(?=[-+])", "", text)  # or the offset's sign would be turned round
    try:
        first, second = (
            parser.parse(
                text,
                default=default,
                dayfirst=bool(numbers) and order == "dmy",
                yearfirst=bool(numbers) and order == "ymd",
                tzinfos=lambda name, offset: {None: 0}[name] if offset is None else offset,
            )
            for default in (datetime(1, 1, 1, tzinfo=UTC), datetime(4, 3, 2, tzinfo=UTC))
        )
    except ValueError, OverflowError, KeyError:
        return None
    if numbers and (first.day, first.month) != tuple(
        int(numbers[1 + order.index(c)]) for c in "dm"
    ):
        return None
    return first.timestamp() if first == second else None
