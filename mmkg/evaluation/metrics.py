"""Link-prediction metrics, over all test triples and over groups of them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmkg.evaluation.ranking import ENDS, Ranker
from mmkg.model.embeddings import Embeddings
from mmkg.model.predictor import Predictor
from mmkg.model.sides import COLUMN, Side
from mmkg_datasets.profile import RELATION_KINDS, kind_names, relation_kinds

HITS = (1, 3, 10)
ZERO_SHOT_GROUPS = ("e-e", "d-e", "e-d", "d-d")  # head and tail: e was trained on, d is new
FREQUENCY_BANDS = {"0-10": 10, "11-100": 100, "101-1000": 1000, "over 1000": np.inf}  # a relation's training triples
RAW, FILTERED = 0, 1


def metrics(ranks: np.ndarray, last: int) -> dict[str, float]:
    """An infinite rank is a miss, and stands for the `last` rank in the means."""
    placed = ranks.clip(max=last).astype(float)
    hits = {f"hits@{k}": float((ranks <= k).mean()) for k in HITS}
    return {"mrr": float((1 / placed).mean()), "mr": float(placed.mean()), **hits}


def measure(model: Embeddings, predictor: Predictor, ranker: Ranker, scored: Tensor, detailed: bool) -> dict[str, Any]:
    """The metrics of the ranker's triples, on its sides. Those that are not `scored` are misses.

    `detailed` adds those of each relation, and each triple's own reciprocal rank.
    """
    is_scored, triples = scored.cpu().numpy(), ranker.triples.cpu().numpy()
    ranks = {
        side: ranker.ranks(predictor, side).where(scored[:, None], torch.inf).cpu().numpy() for side in ranker.sides
    }
    entities, relations = len(model.entities), len(model.relations)

    def headline(ranks: np.ndarray, last: int) -> dict[str, Any]:
        scored_only = metrics(ranks[is_scored, ..., FILTERED], last) if is_scored.any() else None
        return metrics(ranks[..., FILTERED], last) | {"raw": metrics(ranks[..., RAW], last), "scored_only": scored_only}

    result = {"relation": headline(ranks["relation"], relations)} if "relation" in ranks else {}
    if "head" not in ranks:
        return result
    ends = np.stack([ranks[side] for side in ENDS], 1)  # [triple, head or tail, raw or filtered]

    def by_end(chosen: np.ndarray | slice) -> dict[str, Any]:
        return {side: metrics(ranks[side][chosen, FILTERED], entities) for side in ENDS}

    def group(chosen: np.ndarray) -> dict[str, Any]:
        both = {"triples": int(chosen.sum())} | metrics(ends[chosen, :, FILTERED], entities)
        middle = {"relation": metrics(ranks["relation"][chosen, FILTERED], relations)} if "relation" in ranks else {}
        return both | by_end(chosen) | middle | {"frequency_baseline": metrics(baseline[chosen], entities)}

    train = model.triples["train"].cpu().numpy()
    kinds = kind_names(*relation_kinds(model.known.cpu().numpy(), relations))
    bands = np.searchsorted(list(FREQUENCY_BANDS.values()), np.bincount(train[:, 1], minlength=relations))
    novelty = model.is_zero_shot(ranker.triples).cpu().numpy() @ [1, 2]
    baseline = torch.stack([_ranks_by_frequency(model, ranker, side) for side in ENDS], 1).cpu().numpy()
    if detailed:
        sizes = np.bincount(triples[:, 1])
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        result["by_relation"] = {model.relations[one]: group(triples[:, 1] == one) for one in order}
        result["reciprocal_ranks"] = (1 / ends[..., FILTERED].clip(max=entities).astype(float)).mean(1)
    return result | {
        "entity": headline(ends, entities) | by_end(slice(None)),
        "frequency_baseline": metrics(baseline, entities),
        "by_kind": _groups(RELATION_KINDS, kinds[triples[:, 1]], group),
        "by_frequency": _groups(FREQUENCY_BANDS, np.array(list(FREQUENCY_BANDS))[bands[triples[:, 1]]], group),
        "by_zero_shot": _groups(ZERO_SHOT_GROUPS, np.array(ZERO_SHOT_GROUPS)[novelty], group),
    }


def _groups(names: Iterable[str], membership: np.ndarray, describe: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    return {name: describe(chosen) for name in names if (chosen := membership == name).any()}


def _ranks_by_frequency(model: Embeddings, ranker: Ranker, side: Side) -> Tensor:
    """Filtered, under scores that ignore the query's entity: how often a candidate is on this side of the relation."""
    train, triples, column = model.triples["train"], ranker.triples, COLUMN[side]
    keys, counts = (train[:, 1] << 32 | train[:, column]).unique(return_counts=True)
    ordered = (keys >> 32 << 32 | counts).sort().values

    def count_of(relations: Tensor, entities: Tensor) -> Tensor:
        places = torch.searchsorted(keys[:-1], wanted := relations << 32 | entities)
        return counts[places] * (keys[places] == wanted)

    relations, answers = triples[:, 1], triples[:, column]
    true = count_of(relations, answers)
    bounds = (relations << 32 | true, relations << 32 | true + 1, relations + 1 << 32)
    equal, higher, end = (torch.searchsorted(ordered, bound) for bound in bounds)
    ranks = end - higher + ((higher - equal).where(true > 0, len(model.entities) - (end - higher)) + 1) / 2
    for block in torch.arange(len(triples), device=triples.device).split(256):
        rows, others = ranker.filter(side).cells(triples[block])
        rows = block[rows]
        ahead = (1 + (count_of(relations[rows], others) - true[rows]).sign()) / 2 * (others != answers[rows])
        ranks.index_add_(0, rows, ahead, alpha=-1)
    return ranks
