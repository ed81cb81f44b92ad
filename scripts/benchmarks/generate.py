"""Writes a long-tailed graph with ten triples for each entity, and features and types that say where it belongs."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

RELATIONS, CLUSTERS, FEATURES, HELD_OUT = 100, 1000, 32, 1000


def labels(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def write_table(path: Path, *columns: pa.Array) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(list(columns), names=list("abc"[: len(columns)])), path, options)


def generate(folder: Path, entities: int) -> None:
    """Entity i is in cluster i mod 1,000, and a relation stays in it, or leads to one of the ten beside it."""
    random, count = np.random.default_rng(0), 10 * entities + 2 * HELD_OUT

    def long_tailed(limit: int) -> np.ndarray:
        return (random.random(count) ** 3 * limit).astype(int)

    heads, relations = long_tailed(entities), long_tailed(RELATIONS)
    heads[:entities] = np.arange(entities)
    targets = np.where(relations % 2, heads // 10 * 10 + relations // 10, heads) % CLUSTERS
    tails = long_tailed(entities // CLUSTERS) * CLUSTERS + targets
    folder.mkdir(parents=True)
    parts = {"train": slice(-2 * HELD_OUT), "valid": slice(-2 * HELD_OUT, -HELD_OUT), "test": slice(-HELD_OUT, None)}
    for name, own in parts.items():
        write_table(
            folder / f"{name}.tsv", labels("e", heads[own]), labels("r", relations[own]), labels("e", tails[own])
        )
    every, clusters = labels("e", np.arange(entities)), np.arange(entities) % CLUSTERS
    vectors = random.normal(size=(CLUSTERS, FEATURES))[clusters] + random.normal(0, 0.5, (entities, FEATURES))
    np.savez(folder / "features.npz", labels=np.array(every.to_pylist()), vectors=vectors.astype(np.float32))
    write_table(folder / "types.tsv", every[::20], labels("/kind", clusters[::20] // 100))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark generate", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("entities", type=int, help=f"at least {CLUSTERS:,}")
    generate(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
