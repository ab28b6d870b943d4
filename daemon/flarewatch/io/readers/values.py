"""Arrow columns, however their values are spelled, as numpy arrays."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from csea.arrays import Floats, Integers, Mask
from flarewatch.config.columns import DateOrder
from flarewatch.data.errors import InputError
from flarewatch.io.readers.timescales import from_time_format

MISSING = (
    r"(?i)^(|na|n/a|#n/a|#na|<na>|nat|null|none|\\n|-|--|\?|#div/0!|#num!|#value!|#ref!|#name\?)$"
)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def to_numpy(column: pa.Array) -> NDArray[Any]:
    """Numbers without a copy, and without the import of pandas that `to_numpy` sets off."""
    return column.to_numpy(zero_copy_only=False) if column.null_count else np.from_dlpack(column)


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def tidy(column: pa.Array) -> pa.Array:
    """Text without padding, and null for the words that stand for no value."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.match_substring_regex(text, MISSING), None, text)


def numbers(column: pa.Array) -> Floats:
    """Floats, with NaN where a value is missing."""
    try:
        return to_numpy(column.cast(pa.float64(), safe=False))
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"holds {column.type}, not numbers. Give one number a row.") from error
    except pa.ArrowInvalid:
        text = tidy(column)
    try:
        return to_numpy(text.cast(pa.float64()))
    except pa.ArrowInvalid as error:
        value = str(error).partition("'")[2].rpartition("'")[0]
        raise InputError(
            f"holds {value[:60]!r}, which is not a number. "
            "Write plain numbers, without units or thousands separators."
        ) from error


def clock_readings(
    column: pa.Array, time_format: str, date_order: Callable[[], list[DateOrder]] | None = None
) -> Floats:
    """Seconds since 1970, from time stamps, dates as text, or numbers in `time_format`."""
    if pa.types.is_timestamp(column.type):
        ticks, per_second = column.cast(pa.int64()), TICKS_PER_SECOND[column.type.unit]
        whole = pc.divide(ticks, per_second)  # apart, since a float holds too few digits
        part = pc.subtract(ticks, pc.multiply(whole, per_second))
        return numbers(whole) + numbers(part) / per_second
    if is_text(column):
        text = column.cast(pa.string())
        # A failing cast is slow, so the first value picks the one to try on the whole column.
        for kind in (pa.float64(), pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
            with suppress(pa.ArrowInvalid):
                text[:1].cast(kind)
                return clock_readings(text.cast(kind), time_format)
        from flarewatch.io.readers import dates

        text = tidy(text)
        dated = pc.match_substring_regex(text, dates.DATED)
        counts = clock_readings(pa.array(numbers(pc.if_else(dated, None, text))), time_format)
        order = date_order or (lambda: list(dates.ORDERS))
        return np.fmax(counts, dates.date_readings(pc.if_else(dated, text, None), order))
    if column.type == pa.float32():
        raise InputError("holds 32-bit floats, which round to minutes. Store times in 64 bits.")
    return from_time_format(numbers(column), time_format)


def labels(column: pa.Array) -> tuple[list[str], Integers]:
    """The distinct texts, "" for a missing one, and each row's place among them."""
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.string()).dictionary_encode()
    words = column.dictionary.cast(pa.string()).to_pylist()
    words = [normalize("NFC", word or "").rstrip("\0").strip() for word in words]
    if column.null_count:
        return [*words, ""], to_numpy(column.indices.cast(pa.int32()).fill_null(len(words)))
    return words, to_numpy(column.indices)


def translate(column: pa.Array, meaning: Callable[[str], Any]) -> NDArray[Any]:
    """Each row's `meaning`, which is worked out once for each distinct text that occurs."""
    words, places = labels(column)
    used = np.bincount(places, minlength=len(words)) > 0
    meanings = np.array([meaning(word) for word, use in zip(words, used, strict=True) if use])
    return meanings.take((np.cumsum(used) - 1).clip(0)).take(places)


def on_region(column: pa.Array) -> Mask:
    def is_on(word: str) -> bool:
        region = word.casefold().rstrip("0123456789_- ")
        if word and region not in ("on", "off"):
            raise InputError(f"holds {word[:60]!r}. Write on or off.")
        return region != "off"

    return translate(column, is_on)


def numbers_or_text(column: pa.Array) -> NDArray[Any]:
    """For a column of unknown meaning. One that is mostly numbers must be all numbers."""
    try:
        return numbers(column)
    except InputError:
        text = column.cast(pa.string())
        numeric = pc.match_substring_regex(tidy(text), r"^[-+(]?[\d.,' ]+([eE][-+]?\d+)?[-)]?$")
        if pc.mean(numeric).as_py() > 0.5:
            raise
        return translate(text, str)
