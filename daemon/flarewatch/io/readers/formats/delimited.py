"""CSV, TSV and ECSV, as programs and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from flarewatch.data.errors import InputError
from flarewatch.io.readers.formats.table import Table, Wanted
from flarewatch.io.readers.formats.text import arrow_input, blocks
from flarewatch.io.readers.values import MISSING, to_numpy

SAMPLE_BYTES = 1 << 20
SAMPLE_ROWS = 500

NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
DECIMAL_COMMA = r"^(\s*[^\d\s]?\d*),(\d+([eE][-+]?\d+)?\s*)$"
THOUSANDS_OR_DECIMALS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")
SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


class Layout(NamedTuple):
    delimiter: str
    headings: list[str]
    header_lines: int  # all that comes before the first event
    sample: list[str]  # the cells of the first events


def open_delimited(path: Path) -> Table:
    lines = next(blocks(path))[:SAMPLE_BYTES].splitlines()
    text = [line.decode(errors="replace") for line in lines]
    layout = _find_layout(text)
    headings = layout.headings
    if text[0].startswith("# %ECSV"):
        headings = _with_ecsv_units(headings, text[1 : layout.header_lines - 1])
    plain = _plain_numbers(layout.sample)

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        places = [place for place, name in enumerate(headings) if name and wanted(name)]
        for number, block in enumerate(blocks(path)):
            if not number:
                block = re.split(rb"\r\n?|\n", block + b"\n", maxsplit=layout.header_lines)[-1]
            for batch in _parse(block, layout, places).to_batches():
                columns = list(map(plain, _without_blank_rows(batch).columns))
                yield pa.record_batch(columns, names=[headings[place] for place in places])

    return Table([name for name in headings if name], batches)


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

    def filled(row: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in row)

    body = [n for n, line in enumerate(lines) if line.strip(delimiter + ' "') and line[0] != "#"]
    rows = {n: cells(lines[n]) for n in body[:SAMPLE_ROWS]}
    data = [n for n, row in rows.items() if any(map(NUMBER.fullmatch, row))]
    if not data:
        return None
    width = Counter(len(rows[n]) for n in data).most_common(1)[0][0]
    data = [n for n in data if len(rows[n]) == width]
    fullest = max(filled(rows[n]) for n in data)
    first = next(n for n in data if 2 * filled(rows[n]) > fullest)
    # numpy.savetxt writes the headings as the last comment.
    above = {n: row for n, row in rows.items() if n < first} or {
        n: cells(lines[n].lstrip("# ")) for n in range(first)[-1:]
    }
    candidates = [n for n, row in above.items() if len(row) == width]
    if not candidates:
        return None
    header = max(candidates, key=lambda n: (filled(above[n]), -n))
    headings = [name.strip().strip('"') for name in above[header]]
    if header + 1 in candidates and not any(re.match(r"\W*\d", c) for c in above[header + 1]):
        header += 1  # a row of units
        headings = list(map(_with_unit, headings, above[header]))
    return Layout(delimiter, headings, header + 1, [cell for n in data for cell in rows[n]])


def _with_unit(heading: str, unit: str | None) -> str:
    """The form in which the column mapping looks for a unit: `energy [GeV]`."""
    unit = (unit or "").strip(" []()")
    return heading if not heading or re.match(MISSING, unit) else f"{heading} [{unit}]"


def _with_ecsv_units(headings: list[str], header: list[str]) -> list[str]:
    """Times get their format and scale for a unit."""
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        described = get_header_from_yaml(line[2:] for line in header)
        units = {column["name"]: column.get("unit") for column in described["datatype"]}
    except (YamlParseError, KeyError, TypeError) as error:
        raise InputError("has a damaged ECSV header. Write the file again.") from error
    meta = described.get("meta", {})
    if "time" in (names := {name.casefold(): name for name in headings}) and "TIMESYS" in meta:
        units[names["time"]] = f"{units.get(names['time'])} {meta['TIMESYS']}"
    for name, stored in meta.get("__serialized_columns__", {}).items():
        if "scale" in stored and stored.get("format") != "unix":  # which is UTC in any case
            units[name] = f"{stored.get('format')} {stored['scale']}"
    return [_with_unit(name, units.get(name)) for name in headings]


def _plain_numbers(sample: list[str]) -> Callable[[pa.Array], pa.Array]:
    """What undoes the file's decimal commas and groups of thousands.

    Only a value that can be read in one way alone counts as a sign of either, so that a file
    with nothing but the likes of 1,234 is refused later.
    """
    decimal_comma = any(
        re.match(DECIMAL_COMMA, cell) and not THOUSANDS_OR_DECIMALS.fullmatch(cell)
        for cell in sample
    )
    mark, separator = (",", f"[.{SPACES}]") if decimal_comma else (r"\.", f"[,{SPACES}]")
    grouped = rf"^\s*[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+({mark}\d+)?\s*$"
    has_groups = any((found := re.match(grouped, cell)) and found[2] for cell in sample)

    def plain(column: pa.Array) -> pa.Array:
        if has_groups:
            joined = pc.replace_substring_regex(column, separator, "")
            column = pc.if_else(pc.match_substring_regex(column, grouped), joined, column)
        return (
            pc.replace_substring_regex(column, DECIMAL_COMMA, r"\1.\2") if decimal_comma else column
        )

    return plain


def _parse(block: bytes, layout: Layout, places: list[int]) -> pa.Table:
    """The chosen columns as text. Guessing types from the first rows would fail on later ones."""
    names = [str(place) for place in range(len(layout.headings))]

    def parse(lines: bytes) -> pa.Table:
        return pyarrow.csv.read_csv(
            arrow_input(lines or b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(lines) + 2, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
            ),
        )

    try:
        return parse(block)
    except pa.ArrowInvalid:
        comments_and_blanks = rb"(?m)^(#.*|[ \t\r\x1a,;]+$)"
    try:
        return parse(re.sub(comments_and_blanks, b"", block))
    except pa.ArrowInvalid as error:
        if found := re.search(r"(?s)Expected (\d+) columns, got (\d+): (.*)", str(error)):
            raise InputError(
                f"the row {found[3][:80]!r} has {found[2]} fields, and the header {found[1]}. "
                "Complete or remove that row."
            ) from error
        if "UTF8" in str(error):
            raise InputError("is not UTF-8 text. Save it as CSV in UTF-8.") from error
        raise


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Spreadsheets write an empty row as a row of delimiters."""
    if to_numpy(pc.binary_length(batch.column(0))).all():
        return batch
    return batch.filter(sum(to_numpy(pc.binary_length(column)) for column in batch.columns) > 0)
