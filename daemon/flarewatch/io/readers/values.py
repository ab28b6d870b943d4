"""Arrow columns, however their values are spelled, as numpy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from csea.arrays import Floats, Integers, Mask
from flarewatch.data.errors import InputError
from flarewatch.io.readers.timescales import DAY, UNIX_EPOCH_MJD

MISSING = r"(?i)^(|na|n/a|#n/a|#na|<na>|nat|null|none|\\n|-|--|\?|#div/0!|#num!|#value!)$"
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
        complaint = "is not a number. Write plain numbers, without units or thousands separators."
        return to_numpy(_cast(tidy(column), pa.float64(), column, complaint))


def clock_readings(column: pa.Array, time_format: str) -> Floats:
    """Seconds since 1970, from time stamps, ISO 8601 texts or numbers in `time_format`."""
    if pa.types.is_timestamp(column.type):
        return _seconds(column)
    if is_text(column):
        return _text_readings(column.cast(pa.string()), time_format)
    if time_format in ("mjd", "jd"):
        return (numbers(column) - UNIX_EPOCH_MJD - (2400000.5 if time_format == "jd" else 0)) * DAY
    if column.type == pa.float32():
        raise InputError("holds 32-bit floats, which round to minutes. Store times in 64 bits.")
    ticks = TICKS_PER_SECOND[time_format.partition("_")[2] or "s"]
    return numbers(column) if ticks == 1 else numbers(column) / ticks


def _text_readings(text: pa.Array, time_format: str) -> Floats:
    # A failing cast is slow, so the first value picks the one to try on the whole column.
    for kind in (pa.float64(), pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        try:
            text[:1].cast(kind)
            return clock_readings(text.cast(kind), time_format)
        except pa.ArrowInvalid:
            continue
    text = tidy(text)
    dated = pc.match_substring_regex(text, r"^\d+[-/.]\d+[-/.]\d|:|[A-Za-z]{3}.*\d")
    iso = pc.utf8_upper(pc.if_else(dated, text, None))
    for spelling, standard in (
        (r"^(\d{4})[/.](\d\d)[/.](\d\d)", r"\1-\2-\3"),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"(:\d\d):60(\.\d+)?", r"\1:59.999999"),  # Unix time has no room for a leap second
        (r"(\.\d{6})\d+", r"\1"),  # nanoseconds would overflow on a faulty year
        (r" ?(UTC|GMT)$", "Z"),
        (r" ([-+][\d:]+)$", r"\1"),
        (r"([T ][\d:.]+)$", r"\1Z"),
    ):
        iso = pc.replace_substring_regex(iso, spelling, standard)
    complaint = "is not a time. Write Unix seconds, or the year first: 2024-01-31T22:05:00Z."
    stamps = _seconds(_cast(iso, pa.timestamp("us", "UTC"), text, complaint))
    counts = _cast(pc.if_else(dated, None, text), pa.float64(), text, complaint)
    return np.where(np.isnan(stamps), clock_readings(counts, time_format), stamps)


def _seconds(stamps: pa.Array) -> Floats:
    ticks = stamps.cast(pa.int64())
    per_second = TICKS_PER_SECOND[stamps.type.unit]
    whole, part = np.divmod(to_numpy(ticks.fill_null(0) if ticks.null_count else ticks), per_second)
    seconds = whole + part / per_second
    if ticks.null_count:
        seconds[ticks.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return seconds


def _cast(text: pa.Array, kind: pa.DataType, written: pa.Array, complaint: str) -> pa.Array:
    """Cast, or name the first value that stands in the way, as it was `written`."""
    try:
        return text.cast(kind)
    except pa.ArrowInvalid as error:
        good, bad = 0, len(text)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                text[good:middle].cast(kind)
                good = middle
            except pa.ArrowInvalid:
                bad = middle
        raise InputError(f"holds {written[good].as_py()[:60]!r}, which {complaint}") from error


def labels(column: pa.Array) -> tuple[list[str], Integers]:
    """The distinct texts, "" for a missing one, and each row's place among them."""
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.string()).dictionary_encode()
    words = [(word or "").strip() for word in column.dictionary.cast(pa.string()).to_pylist()]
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


def identifiers(column: pa.Array) -> Integers:
    """Whole numbers as they are, other texts as 63-bit hashes, and -1 where there is none."""
    if is_text(column):
        try:
            column[:1].cast(pa.int64())
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            return _text_identifiers(tidy(column))
    if pa.types.is_floating(column.type):
        values = numbers(column)  # beyond 2**53, rounding has made different events look alike
        return np.where((abs(values) < 2**53) & (values == np.floor(values)), values, -1).astype(
            int
        )
    whole = column.cast(pa.int64(), safe=False)
    return to_numpy(whole.fill_null(-1) if whole.null_count else whole)


def _text_identifiers(text: pa.Array) -> Integers:
    plain = pc.match_substring_regex(text, r"^-?\d{1,18}(\.0*)?$")
    digits = pc.replace_substring_regex(pc.if_else(plain, text, None), r"\..*", "")
    whole = to_numpy(digits.cast(pa.int64()).fill_null(-1))
    # A spreadsheet's 1.23457E+11 has lost the digits that told events apart.
    rounded = pc.match_substring_regex(text, r"^\d[.,]?\d*[eE]\+\d+$")
    hashed = pc.invert(pc.or_(plain, rounded)).fill_null(False)
    names = text.filter(hashed)
    if not len(names):
        return whole
    offsets = np.frombuffer(names.buffers()[1], np.int32, len(names) + 1)
    letters = np.frombuffer(names.buffers()[2], np.uint8, offsets[-1])
    # Multilinear hashing: one fixed pseudo-random factor for each place in the text.
    place = np.arange(len(letters)) - np.repeat(offsets[:-1], np.diff(offsets))
    factors = np.random.PCG64(0).random_raw(int(place.max()) + 1)
    ids = whole.copy()
    sums = np.add.reduceat(letters * factors[place], offsets[:-1])
    ids[hashed.to_numpy(zero_copy_only=False)] = sums >> np.uint64(1)
    return ids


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
