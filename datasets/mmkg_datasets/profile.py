"""Measure a graph's shape, the coverage of its side information, and leakage from train into test."""

from itertools import pairwise
from typing import Any

import numpy as np

from mmkg_datasets.graph import Graph
from mmkg_datasets.side import KINDS
from mmkg_datasets.triples import among, degrees, distinct

RELATION_KINDS = ("1-1", "1-N", "N-1", "N-N")
MANY = 1.5  # the threshold of Bordes et al., 2013
_HEADS_PER_VALUE = 20


def relation_kinds(triples: np.ndarray, relation_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each relation's mean number of tails per head and of heads per tail; 1 for a relation with no triple."""

    def per_relation(rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows[:, 1], minlength=relation_count).clip(min=1)

    sizes = per_relation(triples)
    return sizes / per_relation(distinct(triples * [1, 1, 0])), sizes / per_relation(distinct(triples * [0, 1, 1]))


def kind_names(tails_per_head: np.ndarray, heads_per_tail: np.ndarray) -> np.ndarray:
    """'1-1', '1-N' (a head has many tails), 'N-1' or 'N-N' for each relation."""
    return np.array(RELATION_KINDS)[(tails_per_head >= MANY) + 2 * (heads_per_tail >= MANY)]


def profile(graph: Graph) -> dict[str, Any]:
    """What `mmkg inspect` shows, ready for JSON."""
    triples = distinct(graph.train, graph.valid, graph.test)
    kinds = kind_names(*relation_kinds(triples, len(graph.relations)))
    degree = degrees(triples, len(graph.entities))
    return {
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "triples": len(graph.train) + len(graph.valid) + len(graph.test),
        **{part: len(getattr(graph, part)) for part in ("train", "valid", "test")},
        **{kind: len(getattr(graph.side, kind)) for kind in KINDS},
        **{kind: len(graph.attributes.get(kind, ())) for kind in ("attributes", "numeric_attributes")},
        "sentences": sum(map(len, graph.sentences.parts.values())),
        "pictures": sum(map(len, graph.side.images.values())),
        "relation_kinds": {kind: int((kinds == kind).sum()) for kind in RELATION_KINDS},
        "degree": {
            "min": int(degree.min()),
            "median": float(np.median(degree)),
            "mean": float(degree.mean()),
            "max": int(degree.max()),
        },
        "roles": _roles(triples, len(graph.entities)),
        "distribution": _distribution(triples, degree),
        "attribute_like": _attribute_like(graph, triples),
        "self_loops": int((triples[:, 0] == triples[:, 2]).sum()),
        "entities_not_in_train": int((degrees(graph.train, len(graph.entities)) == 0).sum()),
        "relations_not_in_train": len(graph.relations) - int(np.count_nonzero(np.bincount(graph.train[:, 1]))),
        "leakage": _leakage(graph.train, graph.test) if len(graph.test) else None,
        "notices": list(graph.notices),
    }


def _attribute_like(graph: Graph, triples: np.ndarray) -> list[dict[str, Any]]:
    """Relations that sort many heads into a few classes, such as a gender (Lin, Liu and Sun, 2016)."""
    tails_per_head, heads_per_tail = relation_kinds(triples, len(graph.relations))
    sizes = np.bincount(triples[:, 1], minlength=len(graph.relations))
    found = np.flatnonzero((tails_per_head < MANY) & (heads_per_tail >= _HEADS_PER_VALUE))
    return [
        {"relation": graph.relations[r], "triples": int(sizes[r]), "values": round(sizes[r] / heads_per_tail[r])}
        for r in found[np.argsort(-sizes[found], kind="stable")]
    ]


def _roles(triples: np.ndarray, entities: int) -> dict[str, float]:
    """The shares of entities by the ends that they are on. With none on both, the graph is bipartite."""
    is_head, is_tail = (np.bincount(triples[:, end], minlength=entities) > 0 for end in (0, 2))
    roles = {"only_head": is_head & ~is_tail, "only_tail": is_tail & ~is_head, "both": is_head & is_tail}
    return {role: float(holds.mean()) for role, holds in roles.items()}


def _distribution(triples: np.ndarray, degree: np.ndarray) -> list[dict[str, Any]]:
    """How many entities, heads, tails and relations are in 1 to 10 triples, 11 to 100, and so on."""
    heads, relations, tails = map(np.bincount, triples.T)
    counts = {"entities": degree, "heads": heads, "tails": tails, "relations": relations}
    limits = [0, 10]
    while limits[-1] < max(degree.max(), relations.max()):
        limits.append(10 * limits[-1])
    return [
        {"triples": f"{low + 1:,}-{high:,}"}
        | {kind: int(((low < n) & (n <= high)).sum()) for kind, n in counts.items()}
        for low, high in pairwise(limits)
    ]


def _leakage(train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """The shares of test triples that train holds, or whose two entities it links by any relation."""
    train_pairs, test_pairs = train * [1, 0, 1], test * [1, 0, 1]
    same, reverse = among(test_pairs, train_pairs), among(test_pairs[:, ::-1], train_pairs)
    return {
        "in_train": float(among(test, train).mean()),
        "same_pair": float(same.mean()),
        "reverse_pair": float(reverse.mean()),
        "either_pair": float((same | reverse).mean()),
    }
