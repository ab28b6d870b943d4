"""CSV, TSV and ECSV, as programs and spreadsheets write them."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from flarewatch.errors import InputError
from flarewatch.readers.formats import Table, Wanted
from flarewatch.readers.values import to_numpy

SAMPLE_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22

NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
DECIMAL_COMMA = r"^(\s*[^\d\s]?\d*),(\d+([eE][-+]?\d+)?\s*)$"
THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


class Layout(NamedTuple):
    delimiter: str
    headings: list[str]
    header_lines: int  # the headings' line and all above it
    sample: list[list[str]]


def open_delimited(path: Path) -> Table:
    lines = _first_lines(path)
    layout = _find_layout(lines)
    headings = layout.headings
    if lines[0].startswith("# %ECSV"):
        headings = _with_ecsv_units(headings, lines[: layout.header_lines - 1])
    # Only a value that cannot be a group of thousands shows that commas are decimal marks.
    decimal_comma = any(
        re.match(DECIMAL_COMMA, cell) and not THOUSANDS.fullmatch(cell)
        for row in layout.sample
        for cell in row
    )

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        places = [place for place, name in enumerate(headings) if name and wanted(name)]
        for batch in _read_text(path, layout, places):
            columns = _without_blank_rows(batch).columns
            if decimal_comma:
                columns = [pc.replace_substring_regex(c, DECIMAL_COMMA, r"\1.\2") for c in columns]
            yield pa.record_batch(columns, names=[headings[place] for place in places])

    return Table([name for name in headings if name], batches)


def _first_lines(path: Path) -> list[str]:
    with pa.input_stream(path) as stream:
        sample = stream.read(SAMPLE_BYTES)
    if b"\0" in sample:
        raise InputError("is not UTF-8 text (it may be UTF-16). Save it as CSV in UTF-8.")
    lines = sample.removeprefix(codecs.BOM_UTF8).splitlines() or [b""]
    whole = lines[:-1] if len(sample) == SAMPLE_BYTES and len(lines) > 1 else lines
    return [line.decode(errors="replace") for line in whole]


def _find_layout(lines: list[str]) -> Layout:
    """The delimiter, and the headings below whatever titles and comments come first."""
    layouts = [layout for mark in "\t;,| " if (layout := _layout_with(mark, lines))]
    if not layouts:
        raise InputError(
            "has no row of column names with events below it. Give a table that has both."
        )
    # Spaces separate only where nothing else does: names and dates contain them too.
    return max(layouts, key=lambda x: (len(x.headings) > 1, x.delimiter != " ", len(x.headings)))


def _layout_with(delimiter: str, lines: list[str]) -> Layout | None:
    def cells(line: str) -> list[str]:
        return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])

    body = [n for n, line in enumerate(lines) if line.strip(delimiter + ' "') and line[0] != "#"]
    rows = {n: cells(lines[n]) for n in body[:200]}
    data = [n for n, row in rows.items() if any(map(NUMBER.fullmatch, row))]
    if not data:
        return None
    width = Counter(len(rows[n]) for n in data).most_common(1)[0][0]
    filled = max(_filled(rows[n]) for n in data)
    first = next(n for n in data if 2 * _filled(rows[n]) > filled and len(rows[n]) == width)
    # numpy.savetxt writes the headings as the last comment.
    above = {n: row for n, row in rows.items() if n < first} or {
        n: cells(lines[n].lstrip("# ")) for n in range(first)[-1:]
    }
    candidates = [n for n, row in above.items() if len(row) == width]
    if not candidates:
        return None
    header = max(candidates, key=lambda n: (_filled(above[n]), -n))
    headings = [name.strip().strip('"') for name in above[header]]
    return Layout(delimiter, headings, header + 1, [rows[n] for n in data])


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _with_ecsv_units(headings: list[str], header: list[str]) -> list[str]:
    """Move the header's units, time formats and time scales into the headings: `energy [GeV]`."""
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        described = get_header_from_yaml(line[2:] for line in header[1:])
    except YamlParseError as error:
        raise InputError("has a damaged ECSV header. Write the file again.") from error
    units = {column["name"]: column.get("unit") for column in described["datatype"]}
    for name, stored in described.get("meta", {}).get("__serialized_columns__", {}).items():
        if "scale" in stored:
            units[name] = f"{stored.get('format')} {stored['scale']}"
    return [f"{name} [{units[name]}]" if units.get(name) else name for name in headings]


def _read_text(path: Path, layout: Layout, places: list[int]) -> Iterator[pa.RecordBatch]:
    """The chosen columns as text. Guessing types from the first rows would fail on later ones."""
    ragged = []

    def on_ragged_row(row: Any) -> str:
        if row.text.startswith("#") or not row.text.strip(layout.delimiter + " \t\x1a"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(len(layout.headings))]
    try:
        yield from pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=layout.header_lines,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise InputError(
                f"row {row.number} has {row.actual_columns} fields where the header has "
                f"{row.expected_columns}: {row.text[:80]!r}. Complete or remove that row."
            ) from error
        if "UTF8" in str(error):
            raise InputError("is not UTF-8 text. Save it as CSV in UTF-8.") from error
        raise


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Spreadsheets write an empty row as a row of delimiters."""
    if to_numpy(pc.binary_length(batch.column(0))).all():
        return batch
    return batch.filter(sum(to_numpy(pc.binary_length(column)) for column in batch.columns) > 0)
