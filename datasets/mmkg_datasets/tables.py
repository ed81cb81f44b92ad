"""The one table reader: a file, a DataFrame or plain rows become an Arrow table of strings."""

import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mmkg_datasets.dialects import Dialect, find_dialect, rows
from mmkg_datasets.errors import InputError, counted, examples
from mmkg_datasets.files import FRAMES, OTHER_FORMATS, RDF_SUFFIXES, TextFile, read_frame, uncompressed
from mmkg_datasets.headers import find_columns

FilePath = str | os.PathLike[str]
type TableSource = FilePath | pd.DataFrame | Iterable[Sequence[Any]]

_HAS_HEADER = {"header": ""}
_IN_MEMORY = "row {} (counting from 0)"
_PANDAS_ADVICE = " If pandas read a label such as 'NA' as missing, pass it keep_default_na=False."


def read_table(
    path: FilePath, columns: Sequence[str], *, may_be_empty: Sequence[str] = (), notices: list[str] | None = None
) -> pa.Table:
    """Read `columns` from a file, as strings and in its row order. The table has metadata if a header named them.

    Only the columns in `may_be_empty` may have empty cells, which become "". Skipped titles are reported in `notices`.
    """
    path = Path(path).expanduser()
    if (suffix := uncompressed(path).suffix) in (*OTHER_FORMATS, *RDF_SUFFIXES):
        raise InputError(
            f"{path}: a {suffix} file is no table. Save the table as .tsv, .csv, .xlsx, .parquet or .jsonl."
        )
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: expected a table's file, not a folder or a pipe.")
    with reading(path):
        if suffix in FRAMES:
            place = "row {}" if suffix == ".parquet" else "line {}"
            return _from_frame(read_frame(path), columns, str(path), place, may_be_empty)
        dialect = find_dialect(file := TextFile(path, columns), columns)
        table = _read_regular(file, dialect, columns)
        if table is None or _first_gap(table, may_be_empty):
            table = _read_row_by_row(file, dialect, columns, may_be_empty)
    if dialect.titles and notices is not None:
        notices.append(f"{path.name}: skipped {examples(dialect.titles)} above the table, as a title.")
    if dialect.header:  # files that were joined end to end repeat their header
        names = [dialect.header[position] for position in dialect.positions]
        table = _without_rows(table, names).replace_schema_metadata(_HAS_HEADER)
    return table


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with the file becomes a message that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8').") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, json.JSONDecodeError) as error:
        raise InputError(f"{path}: {str(getattr(error, 'strerror', None) or error).rstrip('.')}.") from None


def as_table(
    source: TableSource, columns: Sequence[str], what: str, notices: list[str], *, may_be_empty: Sequence[str] = ()
) -> pa.Table:
    """Like `read_table`, for a path or for data in memory, which messages call `what`."""
    if isinstance(source, str | os.PathLike):
        return read_table(source, columns, may_be_empty=may_be_empty, notices=notices)
    if isinstance(source, pa.Table):
        source = source.to_pandas(types_mapper=pd.ArrowDtype)
    frame = source if isinstance(source, pd.DataFrame) else _as_frame(source, columns, what)
    return _from_frame(frame.reset_index(drop=True), columns, what, _IN_MEMORY, may_be_empty)


def with_plain_number(cell: str) -> str:
    """A typeset minus and a decimal comma as Python writes them. 1,250 could be either kind of comma, and stays."""
    plain = cell.replace("−", "-")
    is_decimal = re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", plain) and not re.fullmatch(
        r"[+-]?[1-9]\d{0,2},\d{3}", plain
    )
    return plain.replace(",", ".") if is_decimal else plain


def _from_frame(
    frame: pd.DataFrame, columns: Sequence[str], what: str, place: str, may_be_empty: Sequence[str]
) -> pa.Table:
    """A cell that holds a list gives a row for each of its items."""
    named = find_columns(list(frame.columns), columns)
    positions = list(named.values())
    if frame.shape == (0, 0):
        frame, positions = pd.DataFrame(columns=list(columns)), list(range(len(columns)))
    elif len(named) < len(columns):  # then they are taken in order, unless a name says otherwise
        if frame.shape[1] != len(columns) or any(columns[position] != column for column, position in named.items()):
            found = examples([str(name) for name in frame.columns], 8)
            raise InputError(f"{what}: expected the columns {', '.join(columns)}, but found {found}.")
        positions = list(range(len(columns)))
    frame = frame.iloc[:, positions].set_axis(columns, axis=1)
    for column in columns:
        if pd.api.types.infer_dtype(frame[column]) in ("mixed", "mixed-integer", "unknown-array"):
            if nested := [row for row, cell in frame[column].items() if isinstance(cell, dict)]:
                raise InputError(
                    f"{what}, {place.format(nested[0])}: the {column} is an object, not a label or a text."
                )
            frame = frame.explode(column)
    cells = [pa.array(frame[column].astype("string").fillna("")).cast(pa.string()) for column in columns]
    table = pa.table([pc.utf8_trim_whitespace(column) for column in cells], names=list(columns))
    if gap := _first_gap(table, may_be_empty):
        advice = _PANDAS_ADVICE if place == _IN_MEMORY else ""
        raise InputError(f"{what}, {place.format(frame.index[gap[0]])}: the {gap[1]} is missing.{advice}")
    return table.replace_schema_metadata(_HAS_HEADER) if len(named) == len(columns) else table


def _as_frame(source: Iterable[Sequence[Any]], columns: Sequence[str], what: str) -> pd.DataFrame:
    records = source.tolist() if isinstance(source, np.ndarray) else list(source)
    for index, record in enumerate(records):
        if not isinstance(record, tuple | list | np.ndarray) or len(record) != len(columns):
            raise InputError(f"{what}, row {index} (counting from 0): expected ({', '.join(columns)}), not {record!r}.")
    return pd.DataFrame(records, columns=range(len(columns)), dtype=object)  # as objects, 7 does not become 7.0


def _first_gap(table: pa.Table, may_be_empty: Sequence[str]) -> tuple[int, str] | None:
    """The row and column of an empty cell that should not be."""
    for column in table.column_names:
        if column not in may_be_empty and (row := pc.index(table[column], "").as_py()) >= 0:
            return row, column
    return None


def _without_rows(table: pa.Table, cells: Sequence[str]) -> pa.Table:
    same = reduce(pc.and_, map(pc.equal, table.columns, cells, strict=True))
    return table.filter(pc.invert(same)) if pc.any(same).as_py() else table


def _read_regular(file: TextFile, dialect: Dialect, columns: Sequence[str]) -> pa.Table | None:
    """The fast way, for a file whose rows all have one width. None for any other."""
    if dialect.quoted and not _quotes_are_regular(file, dialect.separator):
        return None
    names = [str(position) for position in range(dialect.width)]
    try:
        with file.open() as content:
            table = pyarrow.csv.read_csv(
                content,
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=dialect.first_line - 1),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator, quote_char=dialect.quoted and '"', newlines_in_values=dialect.quoted
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
    except pa.ArrowInvalid:
        return None
    for position, name in enumerate(names):  # one at a time, to spare memory
        table = table.set_column(position, name, pc.utf8_trim_whitespace(table[name]))
    if not dialect.header and any(pc.any(pc.not_equal(extra, "")).as_py() for extra in table.columns[len(columns) :]):
        return None
    return _without_rows(table, [""] * dialect.width).select(dialect.positions).rename_columns(list(columns))


def _quotes_are_regular(file: TextFile, separator: str) -> bool:
    """Arrow forgives an unclosed quote by swallowing the rows after it, so quotes are checked first."""
    with file.open() as opened:
        content = opened.read().removeprefix(b"\xef\xbb\xbf")
    cell = rf'("([^"]|"")*"| *([^" {separator}\r\n][^{separator}\r\n]*)?)'
    pattern = rf"^{cell}([{separator}\r\n]{cell})*$"
    return b'"' not in content or pc.match_substring_regex(pa.scalar(content, pa.large_binary()), pattern).as_py()


def _read_row_by_row(file: TextFile, dialect: Dialect, columns: Sequence[str], may_be_empty: Sequence[str]) -> pa.Table:
    """The slow way, which accepts ragged rows and knows the line of a mistake."""
    width = dialect.width if dialect.header else len(columns)
    values: dict[str, list[str]] = {column: [] for column in columns}
    for line, cells in rows(file, dialect.separator, dialect.quoted, strict=True):
        if line < dialect.first_line:
            continue
        if any(cells[width:]):
            advice = "Put a cell in quotes if it holds" if dialect.quoted else "A cell cannot hold"
            raise InputError(
                f"{file}, line {line}: expected {counted(width, 'column')} but found {len(cells)}: "
                f"{examples(cells, 6)}. {advice} {dialect.separator!r}. "
                f"Extra columns need a header that names them and {', '.join(columns)}."
            )
        if len(cells) == 1 < len(columns):
            raise InputError(
                f"{file}, line {line}: expected the columns {', '.join(columns)}, but found only {examples(cells)}. "
                "A cell can hold a line break only in a CSV file, inside quotes."
            )
        for column, position in zip(columns, dialect.positions, strict=True):
            cell = cells[position] if position < len(cells) else ""
            if not cell and column not in may_be_empty:
                raise InputError(f"{file}, line {line}: the {column} is missing from {examples(cells, 6)}.")
            values[column].append(cell)
    return pa.table({column: pa.array(cells, pa.string()) for column, cells in values.items()})
