"""Event identifiers, which may be numbers or text, as 64-bit integers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from csea.arrays import Integers
from flarewatch.io.readers.values import is_text, numbers, tidy, to_numpy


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
