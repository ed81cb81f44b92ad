"""A graph written in our own layout, and facts in a file that reads as triples."""

import csv
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from mmkg_datasets.errors import InputError
from mmkg_datasets.rdf import LABEL_PREFIX
from mmkg_datasets.side import KINDS

if TYPE_CHECKING:
    from mmkg_datasets.graph import Graph

_FORMULA = r"[=@]|[+-](?:$|[^\d.]|.*[^\d.eE+-])"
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
    return f" {cell}" if re.match(f'"*(?:{_FORMULA})', cell, re.S) else cell


def _write_delimited(rows: pd.DataFrame, path: Path, separator: str) -> None:
    rows = rows.map(lambda cell: as_text_cell(cell) if isinstance(cell, str) else cell)
    is_plain = separator == "\t" and not any(re.search(r'[\t\r\n]|^"', str(cell)) for cell in rows.to_numpy().flat)
    quoting: Any = {"quoting": csv.QUOTE_NONE, "quotechar": None} if is_plain else {"quoting": csv.QUOTE_ALL}
    rows.to_csv(path, sep=separator, index=False, **quoting)


def _term(label: str) -> str:
    """An IRI stays. Any other label becomes one."""
    return f"<{label}>" if _IRI.fullmatch(label) else f"<{LABEL_PREFIX}{quote(label, safe='')}>"


def write_graph(graph: Graph, folder: Path) -> None:
    """Beside the target, and then renamed into place."""
    target = folder.expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{folder} exists, so it is left alone. Choose another place.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as new:
        new.mkdir()
        for name, table in _tables(graph, new):
            if len(table):
                _write_table(table, new / name)
        if features := graph.side.features:
            np.savez(new / "features.npz", labels=list(features), vectors=list(features.values()))


def _tables(graph: Graph, folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for part in ("train", "valid", "test", "valid_negatives", "test_negatives"):
        is_alone = part == "train" and not len(graph.valid) + len(graph.test)
        yield "triples" if is_alone else part, graph.labelled(getattr(graph, part))
    for name, column in (("names", "name"), ("descriptions", "description")):
        yield name, pd.DataFrame(getattr(graph.side, name).items(), columns=["entity", column])
    for name, types in (
        ("types", graph.side.types),
        ("typing_train", graph.typing_train),
        ("typing_test", graph.typing_test),
    ):
        yield (
            name,
            pd.DataFrame([(e, path) for e, paths in types.items() for path in paths], columns=["entity", "type"]),
        )
    ends = [
        (r, head, tail)
        for r, (heads, tails) in graph.relation_types.items()
        for head in heads or [""]
        for tail in tails or [""]
    ]
    yield "relation_types", pd.DataFrame(ends, columns=["relation", "head type", "tail type"])
    yield from graph.attributes.items()
    yield from graph.sentences.tables()
    pictures = [(entity, path) for entity, paths in graph.side.images.items() for path in paths]
    # Numbers, since a label need not be a file name. Their order is that of the pictures.
    copies = [(entity, f"images/{number:08}{path.suffix.lower()}") for number, (entity, path) in enumerate(pictures)]
    for (_, path), (_, name) in zip(pictures, copies, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, folder / name)
    yield "images", pd.DataFrame(copies, columns=["entity", "path"])


def _write_table(table: pd.DataFrame, stem: Path) -> None:
    """The plainest format that keeps every cell, and in which a spreadsheet would run none as a formula."""
    cells = pd.Series(pd.unique(table.to_numpy().ravel()), dtype=object)
    if cells.str.match(_FORMULA).any() or (table == table.columns).all(axis=1).any():
        table.to_parquet(stem.with_suffix(".parquet"), index=False)
    elif cells.str.contains(r'[\t\r\n]|^"').any():
        table.to_csv(stem.with_suffix(".csv"), index=False, lineterminator="\r\n")
    else:
        table.to_csv(stem.with_suffix(".tsv"), sep="\t", index=False, quoting=csv.QUOTE_NONE, quotechar=None)
