"""Files of results: where they may go, and facts in a form that reads as triples."""

import csv
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from mmkg_datasets.errors import InputError
from mmkg_datasets.rdf import LABEL_PREFIX
from mmkg_datasets.side import KINDS

FORMULA = r"[=@]|[+-](?:$|[^\d.]|.*[^\d.eE+-])"
_FACT_FORMATS = (".tsv", ".csv", ".parquet", ".jsonl", ".nt")
_IRI = re.compile(r'[a-zA-Z][\w+.-]*://[^\x00-\x20<>"{}|^`\\]*|(urn|mailto|tag):[^\x00-\x20<>"{}|^`\\]+')


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only when it is whole."""
    target = path.expanduser().resolve()
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as workshop:
        yield (new := Path(workshop, target.name))
        new.replace(target)


def check_file(path: Path, suffixes: Sequence[str], inputs: Iterable[Any] = ()) -> None:
    """Before the work, so that none is lost to a slip, and no input is written over."""
    path = path.expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Expected a file in a folder that exists, ending in {' or '.join(suffixes)}; not {path}.")
    if path.exists() and (path.parent / "model.json").exists() and path.suffix in (".json", ".safetensors"):
        raise InputError(f"{path} is part of a model. Choose another name.")
    if any(isinstance(one, str | Path) and Path(one).expanduser().resolve() == path.resolve() for one in inputs):
        raise InputError(f"{path} is also an input. Choose another name.")


def check_facts_file(path: Path, inputs: Iterable[Any], graph: str = "") -> None:
    own = ("triples", "train", "valid*", "test*", "sentences_*", "*attributes*", "*types", "typing_*", *KINDS)
    tables = [file for name in own for file in Path(graph).expanduser().glob(f"{name}.*")] if graph else []
    check_file(path, _FACT_FORMATS, [*inputs, graph, *tables])


def write_facts(rows: pd.DataFrame, path: Path) -> None:
    """Rows with head, relation and tail, in a file that `Graph.read` takes as triples."""
    rows, suffix = rows.drop(columns="evidence", errors="ignore"), path.suffix.lower()
    with replacing(path) as new:
        if suffix == ".parquet":
            rows.to_parquet(new, index=False)
        elif suffix == ".jsonl":
            rows.to_json(new, orient="records", lines=True, force_ascii=False)
        elif suffix != ".nt":
            _write_delimited(rows, new, "\t" if suffix == ".tsv" else ",")
        elif "relation" not in rows:
            raise InputError("Only triples can be written as N-Triples. Choose .tsv for attributes.")
        else:
            triples = rows[["head", "relation", "tail"]].map(_term).itertuples(index=False)
            new.write_text("".join(f"{' '.join(triple)} .\n" for triple in triples), "utf-8")


def as_text_cell(cell: str) -> str:
    """A space before a cell keeps a spreadsheet from running it as a formula, and our readers drop that space."""
    return f" {cell}" if re.match(f'"*(?:{FORMULA})', cell, re.S) else cell


def _write_delimited(rows: pd.DataFrame, path: Path, separator: str) -> None:
    rows = rows.map(lambda cell: as_text_cell(cell) if isinstance(cell, str) else cell)
    is_plain = separator == "\t" and not any(re.search(r'[\t\r\n]|^"', str(cell)) for cell in rows.to_numpy().flat)
    quoting: Any = {"quoting": csv.QUOTE_NONE, "quotechar": None} if is_plain else {"quoting": csv.QUOTE_ALL}
    rows.to_csv(path, sep=separator, index=False, **quoting)


def _term(label: str) -> str:
    """An IRI stays. Any other label becomes one."""
    return f"<{label}>" if _IRI.fullmatch(label) else f"<{LABEL_PREFIX}{quote(label, safe='')}>"
