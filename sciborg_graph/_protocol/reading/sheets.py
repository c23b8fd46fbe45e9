"""Sample sheets, from CSV or xlsx: first as a grid of cells that is stored, then as typed rows."""

from __future__ import annotations

import csv
import datetime
import io
import itertools
import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._base.errors import InputError, brief, near_miss
from sciborg_graph._base.text_file import read_text
from sciborg_graph._protocol import limits
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.values.kinds import (
    Fields,
    Quantity,
    Text,
    Value,
    read_quantity,
    reads_as_quantity,
)
from sciborg_graph._protocol.values.operations import WORDS, plain_name

Cell = str | int | float | bool | None
Grid = list[list[Cell]]
MAX_MEGABYTES = 16
MAX_ROWS = 100_000
MAX_CELLS = 1_000_000
_MAX_COLUMNS = 1_000
_DELIMITERS = ",;\t|"
_HEADER = re.compile(r"(.*?)\s*(?:\(([^()]*)\)|\[([^][]*)\]|\s/\s(.*))\s*", re.S)
# Only common units, since "max", "a" and "at" end many names and are units too.
_UNIT_IN_A_NAME = re.compile(
    r"[_ /(\[]([uµμnm][lL]|L|[uµμnmc]m|[uµμnmk]?g|[uµμnm]M|ms|s|sec|min|h|K|°C|degC|deg|rpm|k?Pa|"
    r"m?bar|k?eV|m[VA]|%)(?:$|[)\]])"
)
_WIDE_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")
_SUMMARIES = (
    "total",
    "totals",
    "sum",
    "subtotal",
    "grand",
    "mean",
    "average",
    "avg",
    "median",
    "summe",
    "gesamt",
    "somme",
    "totale",
)
_HIDDEN_ROW = re.compile(rb'<row r="(\d+)"[^>]*\bhidden="(?:1|true)"[^>]*(?<!/)>(?!</row>)')
_CODE = re.compile(r"0\d")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}(?!\d)")
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d):([0-5]\d)")


def read_grid(folder: Path, name: str) -> Grid:
    """Raises Mistake. `name` may not lead out of `folder`."""
    try:
        path = (folder / name).resolve()
        is_beside = not Path(name).is_absolute() and path.is_relative_to(folder.resolve())
        exists = is_beside and path.is_file()
    except (OSError, ValueError, RuntimeError):
        raise Mistake(f"{brief(name)} cannot be a file's name") from None
    if not is_beside:
        raise Mistake(f"{brief(name)} is not beside the protocol. Put it in the same folder")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx"):
        raise Mistake(f"{brief(name)} is not a sheet that can be read. Save it as .csv or .xlsx")
    if not exists:
        others = (p.name for p in folder.glob("*") if p.suffix.lower() in (".csv", ".xlsx"))
        raise Mistake(f"there is no {brief(name)} in {folder}. {near_miss(name, others)}")
    try:
        return _workbook(path, name) if zipfile.is_zipfile(path) else _separated(path, name)
    except InputError as error:
        raise Mistake(str(error)) from None


def _bounded(rows: Iterable[Iterable[Cell]], name: str) -> Grid:
    grid: Grid = []
    cells = blanks = 0
    for row in rows:
        found = [(cell.strip() or None) if isinstance(cell, str) else cell for cell in row]
        while found and found[-1] is None:
            found.pop()
        if not found:
            # A spreadsheet may save a million rows that only have a format.
            blanks += 1
            continue
        grid += [[] for _ in range(blanks)] + [found]
        cells, blanks = cells + len(found), 0
        if len(grid) > MAX_ROWS + 1 or cells > MAX_CELLS or len(found) > _MAX_COLUMNS:
            raise Mistake(
                f"{name} is past the limit of {MAX_ROWS:,} rows, {_MAX_COLUMNS:,} columns or "
                f"{MAX_CELLS:,} cells"
            )
        if any(isinstance(cell, str) and len(cell) > limits.MAX_TEXT for cell in found):
            raise Mistake(
                f"{name}, row {len(grid)}, has over {limits.MAX_TEXT:,} characters in a cell"
            )
    return grid


def _separated(path: Path, name: str) -> Grid:
    text = read_text(path, "sheet", MAX_MEGABYTES)
    if stated := re.match(r'"?sep=(.)"?\n', text):
        delimiter, text = stated[1], text[stated.end() - 1 :]
    else:
        delimiter = max(_DELIMITERS, key=lambda each: _regularity(text, each))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        grid = _bounded(reader, name)
    except csv.Error as error:
        raise Mistake(f"{name}, line {reader.line_num}: {error}. Check its quotes") from None
    dotted = [c for row in grid for c in map(str, row) if re.fullmatch(r"[-+]?\d+\.\d+", c)]
    if delimiter == ";" and dotted and all(map(_THOUSANDS.match, dotted)):
        raise Mistake(
            f"{name}: {dotted[0]} may be a thousand times that, in a sheet with semicolons. Leave "
            "out the point, or write a decimal comma"
        )
    return grid


def _regularity(text: str, delimiter: str) -> tuple[bool, int, int]:
    """How well it splits the first lines. Decimal commas split the rows, but not the header."""
    lines = csv.reader(text[:65_536].split("\n")[:50], delimiter=delimiter)
    try:
        rows = [row for row in lines if len(row) > 1]
    except csv.Error:
        rows = []
    width, count = max(Counter(map(len, rows)).items(), key=lambda p: p[::-1], default=(0, 0))
    has_a_header = any(len(row) >= width and _could_be_a_header(row) for row in rows)
    return has_a_header, count, width


def _could_be_a_header(row: Iterable[Cell]) -> bool:
    return all(isinstance(cell, str) and not _is_a_number(cell) for cell in row if cell)


def _is_a_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+−]?[\d.,]+\s*", text))


def _workbook(path: Path, name: str) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_MEGABYTES * 2**20:
                raise Mistake(f"{name} unpacks to more than the limit of {4 * MAX_MEGABYTES} MB")
            pages = (n for n in archive.namelist() if n.startswith("xl/worksheets/sheet"))
            if hidden := next(
                filter(None, (_HIDDEN_ROW.search(archive.read(n)) for n in pages)), None
            ):
                raise Mistake(
                    f"{name} has hidden or filtered rows, such as row {int(hidden[1])}, which would "
                    "be run. Show them or delete them"
                )
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            grids = {}
            for page in (page for page in book.worksheets if page.sheet_state == "visible"):
                page.reset_dimensions()
                rows = itertools.islice(page.iter_rows(), 2**20)
                if grid := _bounded((map(_cell, row) for row in rows), name):
                    grids[page.title] = grid
    except Mistake:
        raise
    except Exception as error:  # openpyxl raises many unrelated types for a damaged file
        raise Mistake(f"{name} cannot be read as xlsx ({error}). Save it again") from None
    # Which page was last looked at is no guide, so it is always the first.
    return next(iter(grids.values()), [])


def _cell(cell: Any) -> Cell:
    value = cell.value
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():.12g} s"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if type(value) in (int, float):
        form = re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
        quoted = "".join(re.findall(r'"([^"]*)"', (cell.number_format or "").split(";")[0])).strip()
        if quoted and reads_as_quantity(f"1 {quoted}") and not cell.number_format.startswith('"'):
            return f"{value:.15g} {quoted}"
        if "%" in form:
            return f"{value * 100:.12g} %"
        if re.fullmatch("00+", form) and value == int(value):
            return f"{int(value):0{len(form)}d}"
    return value if value is None or isinstance(value, int | float) else str(value)


def rows_of(name: str, grid: Grid, words: Collection[str]) -> list[Fields]:
    """Raises Mistake for a bad cell in a column that is among the protocol's `words`."""
    used = {plain_name(word) for word in words}
    numbered = [(number, row) for number, row in enumerate(grid, 1) if row]
    start = _header_row([row for _, row in numbered[:50]], used)
    if len(numbered) < start + 2:
        raise Mistake(f"{name} needs a row of names, and at least one row under it")
    (_, header), body = numbered[start], numbered[start + 1 :]
    for number, row in body:
        if row == header:
            raise Mistake(f"{name}, row {number}, repeats the header. Delete it")
        is_last = number == body[-1][0]
        if plain_name(str(row[0])) in _SUMMARIES or (
            is_last and _sums_up(row, [r for _, r in body[:-1]])
        ):
            raise Mistake(
                f"{name}, row {number}, is a total or a mean, and would be run as a sample. Delete it"
            )
        if len(row) > len(header):
            raise Mistake(
                f"{name}, row {number}, has {len(row)} cells under {len(header)} names. Name the "
                "column, or put a value that has a comma in quotes"
            )
    has_commas = any(
        isinstance(cell, str) and re.fullmatch(r"[-+−]?\d+,(\d{1,2}|\d{4,})", cell)
        for _, row in body
        for cell in row
    )
    columns: dict[str, list[Value]] = {}
    for place, title in enumerate(header):
        column, unit = _title(str(title or ""))
        if column in columns and column in used:
            raise Mistake(f"{name} has two columns called {column}. Rename one")
        cells = [
            (row[place] if place < len(row) else None, f"{name}, row {number}, {column}")
            for number, row in body
        ]
        if not _HEADER.fullmatch(str(title).translate(_WIDE_BRACKETS)) and any(
            isinstance(cell, str) and not _reads_as_a_number(cell) for cell, _ in cells
        ):
            unit = ""  # words under it show that the end of its name is no unit
        if column:
            columns[column] = _column(cells, unit, has_commas, strict=column in used)
    _refuse_units_in_a_column(name, columns, used)
    _refuse_units_in_a_title(name, [row for _, row in numbered[:start]], columns, used)
    return [
        Fields(f"row {number} of {name}", {key: cells[index] for key, cells in columns.items()})
        for index, (number, _) in enumerate(body)
    ]


def _refuse_units_in_a_column(
    name: str, columns: dict[str, list[Value]], used: Collection[str]
) -> None:
    """A plain number would be sent in its argument's unit, whatever the next cell says."""
    for before, title in itertools.pairwise(columns):
        is_of_units = title.rpartition("_")[2] in ("unit", "units")
        if is_of_units and before in used and _has_plain_numbers(columns[before]):
            raise Mistake(
                f"{name} gives the unit of {before} in a column of its own. Put it in the header, as "
                f"in {before} (mL), or in each cell"
            )


def _refuse_units_in_a_title(
    name: str, titles: Grid, columns: dict[str, list[Value]], used: Collection[str]
) -> None:
    """As in "Volumes in uL", unless a column has that unit. In "At 25 °C" it is that number's."""
    words = " ".join(str(cell) for row in titles for cell in row if cell is not None).split()
    stated = {
        cell.unit for cells in columns.values() for cell in cells if isinstance(cell, Quantity)
    }
    plain = [key for key, cells in columns.items() if key in used and _has_plain_numbers(cells)]
    for before, word in itertools.pairwise(["", *words]):
        found = _UNIT_IN_A_NAME.search(f" {word.rstrip('.,;:')}")
        if not (plain and found) or before[-1:].isdigit():
            continue
        if not any(units.compatible(unit, found[1]) for unit in stated if unit):
            raise Mistake(
                f"{name} has {found[1]} in a title, and no unit for {units.listed(plain)}. Put it in "
                f"the header, as in {plain[-1]} ({found[1]}), or take it out of the title"
            )


def _has_plain_numbers(cells: list[Value]) -> bool:
    return any(isinstance(cell, Quantity) and not cell.unit for cell in cells)


def _sums_up(row: list[Cell], above: list[list[Cell]]) -> bool:
    """By its label, or by having none and holding the sum of a column."""
    label = next(cell for cell in row if cell is not None)
    if plain_name(str(label)).partition("_")[0] in _SUMMARIES:
        return True
    if row[0] is not None or len(above) < 2 or any(each[0] is None for each in above):
        return False
    for place, cell in enumerate(row):
        with suppress(ValueError, IndexError):
            *parts, whole = (units.parse_number(str(c)) for c in (*(r[place] for r in above), cell))
            if math.isclose(sum(parts), whole):
                return True
    return False


def _header_row(rows: list[list[Cell]], used: Collection[str]) -> int:
    """Under any titles: the row that names most of what the protocol uses, or else the widest."""

    def merit(place: int) -> tuple[int, int]:
        names = [_title(cell)[0] for cell in rows[place] if isinstance(cell, str)]
        return len({*names} & {*used}), len(names)

    could_be = [place for place, row in enumerate(rows[:-1]) if _could_be_a_header(row)]
    return max(could_be, key=merit, default=0)


def _title(text: str) -> tuple[str, str]:
    if match := _HEADER.fullmatch(text.translate(_WIDE_BRACKETS)):
        return plain_name(match[1]), (match[2] or match[3] or match[4] or "").strip()
    found = _UNIT_IN_A_NAME.search(text)
    return plain_name(text), found[1] if found else ""


def _column(cells: list[tuple[Cell, str]], unit: str, commas: bool, *, strict: bool) -> list[Value]:
    """Numbers if the header has a unit or every cell is one, yes and no as such, or else text."""
    filled = [cell for cell, _ in cells if cell is not None]
    if all(str(cell).lower() in WORDS for cell in filled):
        return [None if cell is None else WORDS[str(cell).lower()] for cell, _ in cells]
    has_a_unit = bool(unit) and units.resolve(unit) is not None
    are_numbers = all(not isinstance(cell, str) or _is_a_plain_number(cell) for cell in filled)
    if are_numbers and not unit and _are_labels(filled):
        are_numbers = False
    elif strict and not (has_a_unit or are_numbers):
        _require_one_kind([(str(cell), at) for cell, at in cells if cell is not None])
    if has_a_unit or are_numbers:
        try:
            if unit and not has_a_unit:
                raise Mistake(f"{cells[0][1]}: its header's {brief(unit)} is not a known unit")
            return [cell if cell is None else _number(cell, at, unit, commas) for cell, at in cells]
        except Mistake:
            if strict:
                raise
    return [None if cell is None else Text.of(str(cell), [at]) for cell, at in cells]


def _reads_as_a_number(text: str) -> bool:
    return _is_a_plain_number(text) or reads_as_quantity(text)


def _are_labels(cells: Iterable[Cell]) -> bool:
    """1.1 and 1.10 are two samples, and one number. As text they can still be worked with."""
    texts = {cell for cell in cells if isinstance(cell, str) and re.fullmatch(r"\d+\.\d+", cell)}
    return len(set(map(float, texts))) < len(texts)


def _require_one_kind(cells: list[tuple[str, str]]) -> None:
    """Raises Mistake for the odd cell that has turned a column into text."""
    others = [(text, at) for text, at in cells if text.lower() not in WORDS]
    if len(cells) - len(others) > 1 or 2 * len(others) < len(cells):
        raise Mistake(f"{others[0][1]}: {brief(others[0][0])} is neither yes nor no")
    plain = [(text, at) for text, at in cells if _is_a_plain_number(text)]
    measured = [text for text, _ in cells if " " in text and reads_as_quantity(text)]
    if plain and measured and len(plain) + len(measured) == len(cells):
        raise Mistake(
            f"{plain[0][1]}: {plain[0][0]} has no unit, beside {brief(measured[0])}. Give it one, or "
            "put one in the header"
        )


def _is_a_plain_number(text: str) -> bool:
    """A code such as 007, or a long one, is text."""
    if _CODE.match(text) or (text.isdigit() and len(text) > 15):
        return False
    return bool(re.fullmatch(r"[-+−]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?", text))


def _number(cell: Cell, at: str, unit: str, commas: bool) -> Quantity:
    if not isinstance(cell, str):
        return Quantity(cell, unit, (at,))
    if commas and _THOUSANDS.match(cell):
        raise Mistake(f"{at}: {cell} is ambiguous beside decimal commas. Leave out the point")
    if clock := _CLOCK.fullmatch(cell):
        cell = f"{int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])} s"
    try:
        found = read_quantity(cell)
        return Quantity(units.magnitude(cell, unit) if found.unit else found.value, unit, (at,))
    except ValueError as error:
        raise Mistake(f"{at}: {error}") from None
