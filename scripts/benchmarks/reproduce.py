"""Trains the rows of published.toml, and prints our figures beside the papers'. A finished row is not run again."""

import argparse
import json
import logging
import os
import sys
import time
import tomllib
from collections.abc import Iterator
from fnmatch import filter as matching
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
from tools import with_test_of

import mmkg
from mmkg.text import table

Row = dict[str, Any]
ROWS: dict[str, Row] = tomllib.loads(Path(__file__).with_name("published.toml").read_text("utf-8"))


def read(data: Path, row: Row) -> mmkg.Graph:
    if other := row.get("filter"):
        return with_test_of(mmkg.Graph.read(data / other), data / row["graph"])
    graph = mmkg.Graph.read(data / row["graph"])
    if shares := row.get("split"):
        triples = graph.labelled(
            np.random.default_rng(0).permutation(np.concatenate([graph.train, graph.valid, graph.test]))
        )
        first, second = (np.cumsum(shares[:2]) * len(triples) / sum(shares)).astype(int)
        return mmkg.Graph(triples[:first], valid=triples[first:second], test=triples[second:])
    return graph


def run(data: Path, row: Row, split: str, device: str) -> dict[str, Any]:
    """A figure's name is its path in the result of `evaluate`; `tce` before it asks for the type constraint."""
    started, trained_on = time.perf_counter(), read(data, row | {"filter": None})
    model = mmkg.train(trained_on, device=device, **row["options"])
    graph, view = read(data, row) if "filter" in row else trained_on, row.get("view", "all")

    @cache
    def evaluated(measure: str, constrained: bool) -> dict[str, Any]:
        if measure == "typing":
            return {measure: model.types(graph, view=view)}
        return model.evaluate(graph, view=view, split=split, only=measure, type_constraint=constrained)

    def figure(name: str) -> float:
        path = name.removeprefix("tce ").split()
        result: Any = evaluated("entity" if path[0].startswith("by_") else path[0], name.startswith("tce "))
        return reduce(dict.__getitem__, path, result)

    return {
        "row": row,
        "ours": {name: figure(name) for name in row["published"]},
        "seconds": time.perf_counter() - started,
    }


def lines(name: str, result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for figure, published in result["row"]["published"].items():
        ours = result["ours"][figure]
        is_short = ours > published if figure.endswith(" mr") else ours < published
        verdict = f"short: {ROWS[name].get('cause', 'cause unknown')}" if is_short else ""
        yield {
            "row": name,
            "figure": figure,
            "published": published,
            "ours": ours,
            "seconds": round(result["seconds"]),
            "": verdict,
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/reproduce", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"names or patterns such as 'wn18-*' (default: all): {', '.join(ROWS)}")
    data = os.environ.get("MMKG_DATA")
    parser.add_argument(
        "--data", type=Path, default=data, required=not data, help="holds a folder for each graph (default: $MMKG_DATA)"
    )
    parser.add_argument("--out", type=Path, default=Path("reproduced"), help="keeps the finished rows")
    parser.add_argument("--split", choices=("test", "valid"), default="test", help="valid, to choose options")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    if unknown := [pattern for pattern in given.rows if not matching(ROWS, pattern)]:
        parser.error(f"no such row: {', '.join(unknown)}")
    logging.getLogger("mmkg").setLevel(logging.WARNING)
    given.out.mkdir(parents=True, exist_ok=True)
    shown = []
    for name in dict.fromkeys(name for pattern in given.rows or "*" for name in matching(ROWS, pattern)):
        row = {key: value for key, value in ROWS[name].items() if key != "cause"}
        file = given.out / f"{name}.{given.split}.json"
        if not file.exists() or json.loads(file.read_bytes())["row"] != row:
            if not (given.data / row["graph"]).is_dir():
                print(f"{name}: skipped, since {given.data} has no {row['graph']}", file=sys.stderr)
                continue
            print(f"{name}: training", file=sys.stderr)
            file.with_suffix(".part").write_text(json.dumps(run(given.data, row, given.split, given.device)))
            file.with_suffix(".part").replace(file)
        shown += lines(name, json.loads(file.read_bytes()))
    print(table(shown))


if __name__ == "__main__":
    main()
