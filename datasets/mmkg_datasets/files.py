"""Table files of every kind, as text or as a frame."""

import csv
import gzip
import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from mmkg_datasets.errors import InputError, examples
from mmkg_datasets.headers import find_columns

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
FRAMES = (".parquet", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".tsv", ".csv", ".txt", *SPREADSHEETS, *FRAMES)
RDF_SUFFIXES = (".nt", ".nq", ".ttl", ".trig", ".n3", ".rdf", ".owl", ".jsonld")
OTHER_FORMATS = (".json", ".zip", ".bz2", ".xz", ".tar", ".pkl", ".feather")
LONGEST_LINE = 10_000_000  # characters


def uncompressed(path: Path) -> Path:
    """The name that tells the file's format: in lower case, and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz"))


def open_bytes(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


class TextFile:
    """Delimited text. A spreadsheet comes as the CSV file that it would save, so that one reader serves both."""

    def __init__(self, path: Path, columns: Sequence[str] = ()) -> None:
        self.path, suffix = path, uncompressed(path).suffix
        self._sheet = _sheet_as_csv(path, columns) if suffix in SPREADSHEETS else None
        self.is_csv = suffix in (".csv", *SPREADSHEETS)
        self.separators = "\t,;|" if self._sheet is None else ","

    def open(self) -> Any:
        return open_bytes(self.path) if self._sheet is None else io.BytesIO(self._sheet)

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), "utf-8-sig", newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
                if len(line) > LONGEST_LINE:
                    raise InputError(f"{self}, line {number}: a line may have at most {LONGEST_LINE:,} characters.")
                yield line

    def __str__(self) -> str:
        return str(self.path)


def read_frame(path: Path) -> pd.DataFrame:
    """The index holds each row's line, or in Parquet its number."""
    if uncompressed(path).suffix != ".parquet":
        return _json_lines(TextFile(path))
    import pyarrow.parquet

    with open_bytes(path) as file:
        frame = pyarrow.parquet.read_table(file).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return frame.drop(columns="__index_level_0__", errors="ignore").set_axis(range(1, len(frame) + 1))


def _json_lines(file: TextFile) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            try:  # numbers stay as they were written
                record = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict | list):
                raise InputError(f"{file}, line {number}: expected one JSON object or array, not {examples([line])}.")
            records[number] = record if isinstance(record, dict) else dict(enumerate(record))
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _sheet_as_csv(path: Path, columns: Sequence[str]) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a spreadsheet: {error}") from None
    names, stem = [name for name, sheet in sheets.items() if sheet.start], uncompressed(path).stem

    def has_header(name: str) -> bool:
        return any(len(find_columns(row, columns)) == len(columns) for row in islice(sheets[name].iter_rows(), 20))

    for is_meant in (lambda name: name.lower() == stem, has_header):
        names = list(filter(is_meant, names)) or names
    if len(names) > 1:
        raise InputError(f"{path} has several sheets ({examples(names)}). Name the one to read {stem!r}.")
    text = io.StringIO()
    for sheet in map(sheets.__getitem__, names):
        text.write("\n" * (sheet.start or [0])[0])  # so that a line's number is its row's
        csv.writer(text).writerows(map(_as_shown, row) for row in sheet.to_python())
    return text.getvalue().encode()


def _as_shown(cell: Any) -> Any:
    if isinstance(cell, bool):
        return str(cell).upper()
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
