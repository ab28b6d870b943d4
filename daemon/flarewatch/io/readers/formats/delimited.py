"""CSV, TSV and ECSV, as programs and spreadsheets write them."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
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
TAIL_BYTES = 1 << 14
SAMPLE_ROWS = 500
SNIFFED_ROWS = 30

NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
DECIMAL_COMMA = r"^(\s*[^\d\s]?\d*),(\d+([eE][-+]?\d+)?\s*)$"
THOUSANDS_OR_DECIMALS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")
SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
NO_ROW = re.compile(rb"(?m)^(#.*|```.*|[ \t\r\x1a,;]+$)")
"""A comment, a code fence or a blank line."""
TOTALS = re.compile(rb"""(?i)[\r\n][,;|\t "]*(grand )?totals?:?"? *[,;|\t][^\r\n]*[\s,;]*\Z""")
"""A spreadsheet's last row, which would pass for an event."""


class Layout(NamedTuple):
    delimiter: str
    headings: list[str]
    header_lines: int  # all that comes before the first event
    sample: list[str]  # the cells of the first events


def open_delimited(path: Path) -> Table:
    lines = next(blocks(path))[:SAMPLE_BYTES].splitlines()
    layout = _find_layout(lines)
    headings = layout.headings
    if lines[0].startswith(b"# %ECSV"):
        headings = list(
            map(_with_unit, headings, _ecsv_units(lines[: layout.header_lines + 1]), strict=False)
        )
    plain = _plain_numbers(layout.sample)

    def batches(wanted: Wanted) -> Iterator[pa.RecordBatch]:
        places = [place for place, name in enumerate(headings) if name and wanted(name)]
        for number, block in enumerate(blocks(path)):
            if not number:
                block = re.split(rb"\r\n?|\n", block + b"\n", maxsplit=layout.header_lines)[-1]
            if totals := TOTALS.search(block, max(len(block) - TAIL_BYTES, 0)):
                block = block[: totals.start()]
            for batch in _parse(block, layout, places).to_batches():
                columns = list(map(plain, _without_blank_rows(batch).columns))
                yield pa.record_batch(columns, names=[headings[place] for place in places])

    return Table([name for name in headings if name], batches)


def _find_layout(lines: list[bytes]) -> Layout:
    """The headings are the fullest row above the events, which are the full rows with a number."""
    body = [n for n, line in enumerate(lines) if not NO_ROW.match(line or b" ")][:SAMPLE_ROWS]
    text = {n: lines[n][: csv.field_size_limit()].decode(errors="replace") for n in body}
    delimiter = _delimiter("\n".join(text[n] for n in body[:SNIFFED_ROWS]))

    def cells(line: str) -> list[str]:
        return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])

    rows = {n: cells(line) for n, line in text.items()}
    filled = {n: sum(bool(cell.strip()) for cell in row) for n, row in rows.items()}
    numeric = [n for n in body if any(map(NUMBER.fullmatch, rows[n]))]
    fullest = max((filled[n] for n in numeric), default=0)
    first = next((n for n in numeric if 2 * filled[n] > fullest), 0)
    if not first:
        raise InputError(
            "has no row of column names with events below it. Give a table that has both."
        )
    # numpy.savetxt writes the headings as the last comment.
    header = max((n for n in body if n < first), key=filled.__getitem__, default=first - 1)
    headings = [name.strip() for name in cells(lines[header].decode(errors="replace").lstrip("#"))]
    units = rows.get(header + 1, [])
    if len(units) == len(headings) and not any(re.match(r"\W*\d", unit) for unit in units):
        header, headings = header + 1, list(map(_with_unit, headings, units, strict=False))
    return Layout(delimiter, headings, header + 1, [cell for n in numeric for cell in rows[n]])


def _delimiter(sample: str) -> str:
    marks = [mark for mark in "\t;,| " if mark in sample] or [","]
    if len(marks) == 1:
        return marks[0]
    from clevercsv import Detector  # slow to import

    return (
        getattr(Detector().detect(sample.replace("\0", ""), delimiters=marks), "delimiter", None)
        or marks[0]
    )


def _with_unit(heading: str, unit: str) -> str:
    """The form in which the column mapping looks for a unit: `energy [GeV]`."""
    unit = unit.strip(" []()")
    return heading if not heading or re.match(MISSING, unit) else f"{heading} [{unit}]"


def _ecsv_units(lines: list[bytes]) -> Iterator[str]:
    """Times get their format and scale for a unit."""
    from astropy.table import Table

    table = Table.read([line.decode() for line in lines], format="ascii.ecsv")
    for name, column in table.columns.items():
        if hasattr(column, "scale"):  # Unix time is UTC in any case
            yield f"{column.format} {column.scale}" if column.format != "unix" else ""
        else:
            scale = table.meta.get("TIMESYS", "") if name.casefold() == "time" else ""
            yield f"{getattr(column, 'unit', None) or ''} {scale}"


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

    with suppress(pa.ArrowInvalid):
        return parse(block)
    if layout.delimiter == " ":  # columns that are aligned
        block = re.sub(rb"(?m)^ +| +(?=[ \r]|$)", b"", block)
    try:
        return parse(NO_ROW.sub(b"", block))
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
