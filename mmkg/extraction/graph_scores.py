"""What the graph's model says of each candidate fact."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.classification import logits
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.known import KnownAnswers, bearing_on
from mmkg.model.predictor import Predictor, blocks_of
from mmkg.model.sides import COLUMN, Side
from mmkg.paths.rules import Miner
from mmkg_datasets.side import SideInformation
from mmkg_datasets.triples import positions

_PATH_STEPS = 2  # the rules are mined for each call, and a third step takes ten times as long
_RIVALS = 4096  # entities that stand for all of them


def with_mentioned(model: Embeddings, mentions: Mapping[str, str]) -> Embeddings:
    """An entity that the model lacks gets a zero-shot vector, with its mention for a name."""
    present = set(model.labels_of(model.present))
    names = {label: name.replace("_", " ") for label, name in mentions.items() if label not in present}
    return model.joined(model.encode(sorted(names), SideInformation(names=names))) if names else model


def graph_scores(model: Embeddings, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`graph` has its `score` (a logit) and the relation's `rank` for the pair, or NaN. The rest are features.

    `membership` knows only how many triples each end has. Its last column is whether both have any.
    """
    labels = (model.entities, model.relations, model.entities)
    ids = np.stack([positions(rows[side], own) for side, own in zip(COLUMN, labels, strict=True)], 1)
    triples, predictor = torch.tensor(ids, device=model.device), model.predictor_for(ALL)
    degrees = model.triples["train"][:, ::2].flatten().bincount(minlength=len(model.entities))[triples[:, ::2]]
    membership = torch.cat([degrees > 0, degrees.log1p(), (degrees > 0).all(1, keepdim=True)], 1)
    usable = predictor.scorable(triples)
    some, known = triples[usable], (degrees > 0).all(1)[usable, None]
    scores, (shares, ranks) = predictor.score(some), _among_relations(predictor, some)
    if model.calibration:
        scores = logits(model, model.calibration, some, scores).clamp(-14, 14)
    elif len(scores):
        scores = (scores - scores.mean()) / scores.std(correction=0).clamp_min(1e-6)
    ends = [_among_entities(predictor, some, side) for side in ("head", "tail")]
    vectors = torch.stack([torch.ones_like(scores), scores, shares, 1 / ranks, *ends], 1)

    def frame(found: Tensor, missing: float, **settings: list[str]) -> pd.DataFrame:
        whole = found.new_full((len(triples), found.shape[1]), missing).index_put_((usable,), found)
        return pd.DataFrame(whole.cpu().numpy(), rows.index, **settings)

    # Zero-shot vectors deserve less trust, so they get weights of their own.
    features = [frame(vectors * known, 0), frame(vectors * ~known, 0), frame(_paths(model, some), 0)]
    return {
        "graph": frame(torch.stack([scores, ranks], 1), torch.nan, columns=["score", "rank"]),
        "membership": pd.DataFrame(membership.cpu().numpy(), rows.index),
        "features": pd.concat([*features, pd.DataFrame(_roles(model, triples).cpu().numpy(), rows.index)], axis=1),
    }


def _among_relations(predictor: Predictor, triples: Tensor) -> Tensor:
    """[2, triple]: the log of its share among all relations for its pair, and its rank."""
    found, (pairs, owners) = (
        predictor.entities.new_zeros(2, len(triples)),
        (triples * triples.new_tensor([1, 0, 1])).unique(dim=0, return_inverse=True),
    )
    for block, scores in predictor.scores(pairs, "relation"):
        own = torch.isin(owners, block).nonzero()[:, 0]
        lines = scores.log_softmax(1)[torch.searchsorted(block, owners[own])]
        share = lines.gather(1, triples[own, 1:2])
        found[:, own] = torch.stack([share[:, 0].clamp_min(-15), (lines >= share).sum(1).float()])
    return found


def _among_entities(predictor: Predictor, triples: Tensor, side: Side) -> Tensor:
    """The log of the odds of this end against any other."""
    present, vectors = predictor.present.nonzero()[:, 0], predictor.entities
    rivals = replace(predictor, entities=vectors[present[:: 1 + len(present) // _RIVALS]])
    anchors, relations, answers = triples[:, 2 - COLUMN[side]], triples[:, 1], triples[:, COLUMN[side]]
    odds = vectors.new_zeros(len(triples))
    for block in blocks_of(torch.arange(len(triples), device=odds.device), predictor.relations.shape[1]):
        odds[block] = predictor.answer_scores(vectors[anchors[block]], relations[block], vectors[answers[block]], side)
    for block, scores in rivals.entity_blocks(vectors, anchors, relations, side):
        odds[block] -= scores.logsumexp(1)
    return odds.clamp(-15, 5)


def _paths(model: Embeddings, triples: Tensor) -> Tensor:
    steps = [2 * relation + way for relation in triples[:, 1].unique().tolist() for way in (0, 1)]
    rules = Miner(model.links, model.triples["train"].cpu().numpy(), _PATH_STEPS).mine(steps)
    clues = model.path_clues(rules, _PATH_STEPS)(triples, None)
    return clues.features.new_zeros(len(triples), clues.features.shape[1]).index_add_(0, clues.rows, clues.features)


def _roles(model: Embeddings, triples: Tensor) -> Tensor:
    """How often each end already is that end of the relation. It speaks even where the other end is unknown."""
    known = bearing_on(triples, model.triples["train"])
    spans = (KnownAnswers(known, side).spans(triples) for side in ("tail", "head"))
    counts = torch.stack([last - first for first, last in spans], 1)
    return torch.cat([counts > 0, counts.log1p()], 1)
