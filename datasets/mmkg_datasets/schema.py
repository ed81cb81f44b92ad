"""The types that each relation expects at its head and at its tail."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from mmkg_datasets.hierarchy import Membership, type_path
from mmkg_datasets.tables import TableSource, as_table
from mmkg_datasets.triples import distinct

type Schema = dict[str, Sequence[list[str]]]
"""By relation, the types of its heads and of its tails. Any one of them will do, and an empty list allows all."""
UNCONSTRAINED: Sequence[list[str]] = ([], [])

_COVERED = 0.98
_MOST_ALTERNATIVES = 4
_ENOUGH_TO_BE_SPECIFIC = 20  # fewer entities share a rare type by chance


def read_schema(source: TableSource | None, notices: list[str]) -> Schema:
    columns = ["relation", "head type", "tail type"]
    table = as_table(() if source is None else source, columns, "relation_types", notices, may_be_empty=columns[1:])
    found: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for relation, *ends in zip(*(column.to_pylist() for column in table.columns), strict=True):
        for types, path in zip(found[relation], map(type_path, ends), strict=True):
            types.add(path)
    return {relation: [sorted(types - {"/"}) for types in found[relation]] for relation in sorted(found)}


def infer_schema(train: np.ndarray, relations: Sequence[str], membership: Membership, given: Schema) -> Schema:
    """What is given, and for the other relations the types that their training triples have."""
    ends = zip(relations, _occupants(train, 0, len(relations)), _occupants(train, 2, len(relations)), strict=True)
    return {
        relation: given.get(relation) or [_cover(entities, membership) for entities in occupants]
        for relation, *occupants in ends
    }


def expected_entities(
    schema: Schema, relations: Sequence[str], membership: Membership
) -> tuple[np.ndarray, sparse.csr_array]:
    """For each [relation, head or tail] its row in [row, entity], which marks the entities of an expected type."""
    rows: dict[tuple[str, ...], int] = {}
    row_of = [[rows.setdefault(tuple(types), len(rows)) for types in schema.get(r, UNCONSTRAINED)] for r in relations]
    return np.array(row_of), membership.having(list(rows))


def _occupants(train: np.ndarray, column: int, relation_count: int) -> Iterator[np.ndarray]:
    pairs = distinct(train[:, [1, column, 1]])
    return iter(np.split(pairs[:, 1], np.searchsorted(pairs[:, 0], range(1, relation_count))))


def _cover(entities: np.ndarray, membership: Membership) -> list[str]:
    """A few types, one of which nearly all of these entities have; none if there are no such types."""
    rows = membership.matrix[entities[membership.typed[entities]]]
    remaining, chosen = np.ones(rows.shape[0], np.float32), []
    for _ in range(_MOST_ALTERNATIVES):
        counts = (remaining @ rows) * membership.telling
        if not counts.any():
            break
        fitting = np.flatnonzero(counts >= _COVERED * counts.max())[::-1]  # of equals, a child before its parent
        sizes = membership.sizes[fitting]
        best = fitting[sizes.argmin() if len(remaining) >= _ENOUGH_TO_BE_SPECIFIC else sizes.argmax()]
        chosen.append(membership.types[best])
        remaining *= 1 - rows[:, [best]].toarray()[:, 0]
        if remaining.mean() <= 1 - _COVERED:
            return sorted(chosen)
    return []
