"""A graph written in our own layout."""

import csv
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mmkg_datasets.errors import InputError
from mmkg_datasets.outputs import FORMULA, replacing

if TYPE_CHECKING:
    from mmkg_datasets.graph import Graph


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
    if cells.str.match(FORMULA).any() or (table == table.columns).all(axis=1).any():
        table.to_parquet(stem.with_suffix(".parquet"), index=False)
    elif cells.str.contains(r'[\t\r\n]|^"').any():
        table.to_csv(stem.with_suffix(".csv"), index=False, lineterminator="\r\n")
    else:
        table.to_csv(stem.with_suffix(".tsv"), sep="\t", index=False, quoting=csv.QUOTE_NONE, quotechar=None)
