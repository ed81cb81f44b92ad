"""Reads a generated file of triples, beside Arrow alone parsing it and encoding its labels, in new processes."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.csv
from generate import labels, write_table

from mmkg_datasets.graph import Graph

NAMES = ["head", "relation", "tail"]


def write(path: Path, triples: int) -> None:
    """Long-tailed, with an entity for every ten triples."""
    random, kinds = np.random.default_rng(0), (("/m/entity", triples // 10), ("/relation/", 500))
    columns = (
        labels(prefix, (random.random(triples) ** 2 * count).astype(int)) for prefix, count in (*kinds, kinds[0])
    )
    write_table(path, *columns)


def arrow_alone(path: Path) -> None:
    table = pyarrow.csv.read_csv(
        path, pyarrow.csv.ReadOptions(column_names=NAMES), pyarrow.csv.ParseOptions(delimiter="\t")
    )
    pa.chunked_array(table["head"].chunks + table["tail"].chunks).dictionary_encode()
    table["relation"].dictionary_encode()


def measured(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    started = time.perf_counter()
    read(path)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark reading", description=__doc__)
    parser.add_argument("triples", type=int, nargs="?", default=10_000_000)
    triples, readers = parser.parse_args().triples, {"Arrow": arrow_alone, "mmkg": Graph.read}
    with (
        tempfile.TemporaryDirectory() as scratch,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        pool.apply(write, (path := Path(scratch, "triples.tsv"), triples))
        runs = [{name: pool.apply(measured, (read, path)) for name, read in readers.items()} for _ in range(3)]
    for name in readers:
        seconds, peaks = zip(*(run[name] for run in runs), strict=True)
        print(f"{name}: {median(seconds):.1f} s, {max(peaks):.2f} GB")


if __name__ == "__main__":
    main()
