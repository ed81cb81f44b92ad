"""Triple classification: false triples to learn from, the fit of the probabilities, and how good those are."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mmkg.model.calibration import Calibration
from mmkg.model.embeddings import Embeddings
from mmkg.model.predictor import Predictor
from mmkg_datasets.triples import among, distinct

_TRIES = 12  # for a false copy of a triple; the last few take any entity
_TRIES_WITHIN_THE_TYPE = 10
_SHARED_SCALE = 4.0  # the penalty is lighter on what all relations share, so that a rare one falls back on it
_BINS = 10


def corrupted(model: Embeddings, triples: Tensor, known: np.ndarray) -> Tensor:
    """A false copy of each triple, with its head or tail replaced by an entity from that place of that relation.

    A new entity stays where the other end can be replaced: else only true triples would have one.
    """
    true, is_new = triples.cpu().numpy(), model.is_zero_shot(triples).cpu().numpy()
    train, random = model.triples["train"].cpu().numpy(), np.random.default_rng([model.options.seed, len(true)])
    places = distinct(*(np.stack([train[:, 1], np.full(len(train), end), train[:, 2 * end]], 1) for end in (0, 1)))
    slots = 2 * places[:, 0] + places[:, 1]
    copies, waiting = true.copy(), np.arange(len(true))
    for attempt in range(_TRIES):
        (new_head, new_tail), rows = is_new[waiting].T, true[waiting]
        ends = np.where(new_head == new_tail, random.integers(2, size=len(rows)), new_head)
        first, last = (slots.searchsorted(2 * rows[:, 1] + ends, side) for side in ("left", "right"))
        limits = (first, last) if attempt < _TRIES_WITHIN_THE_TYPE else (0, len(places), len(rows))
        rows[np.arange(len(rows)), 2 * ends] = places[random.integers(*limits), 2]
        copies[waiting] = rows
        waiting = waiting[among(rows, known) | (rows[:, 0] == rows[:, 2])]
        if not len(waiting):
            break
    return torch.tensor(np.delete(copies, waiting, axis=0), device=triples.device)


def calibrate(model: Embeddings, predictor: Predictor, negatives: np.ndarray) -> Calibration | None:
    """Fit on the model's valid triples, against the given false ones or else corrupted copies. Test has no say."""
    true, false = (
        triples[predictor.scorable(triples)]
        for triples in (model.triples["valid"], torch.tensor(negatives, device=model.device))
    )
    if len(true) and not len(false):
        false = corrupted(model, true, torch.cat([model.triples["train"], model.triples["valid"]]).cpu().numpy())
    if not len(true) or not len(false):
        return None
    from sklearn.linear_model import LogisticRegression

    triples = torch.cat([true, false])
    scores, count = predictor.score(triples).cpu().double().numpy(), len(model.relations)
    mean, spread = scores.mean(), scores.std() or 1.0
    is_new = model.is_zero_shot(triples).any(1).cpu().numpy()
    own = sparse.eye_array(count, format="csr")[triples[:, 1].cpu().numpy()]
    groups = sparse.hstack([own, np.stack([is_new, np.full(len(scores), _SHARED_SCALE)], 1)])
    features = sparse.hstack([groups * ((scores - mean) / spread)[:, None], groups], format="csr")
    fit = LogisticRegression(fit_intercept=False, class_weight="balanced", solver="newton-cg", tol=1e-5)
    slopes, intercepts = fit.fit(features, np.arange(len(scores)) < len(true)).coef_.reshape(2, -1)
    lines = torch.tensor(np.stack([slopes / spread, intercepts - slopes * mean / spread], 1)).to(predictor.entities)
    return Calibration(lines[:count] + _SHARED_SCALE * lines[-1], lines[count].clone())


def logits(
    model: Embeddings, calibration: Calibration, triples: Tensor, scores: Tensor, false_share: float = 0.5
) -> Tensor:
    return calibration.logits(scores, triples[:, 1], model.is_zero_shot(triples).any(1), false_share)


def classify(
    model: Embeddings, predictor: Predictor, calibration: Calibration, true: Tensor, false: Tensor, scored: Tensor
) -> dict[str, Any]:
    """A true triple that is not `scored`, or a false one that cannot be, counts as an error."""
    triples, share = torch.cat([true, false]), len(false) / (len(true) + len(false))
    is_scored = torch.cat([scored, predictor.scorable(false)])
    is_true = (torch.arange(len(triples), device=triples.device) < len(true))[is_scored]
    found = logits(model, calibration, triples[is_scored], predictor.score(triples[is_scored]), share).sigmoid()
    bins = (found * _BINS).long().clamp_max(_BINS - 1)
    sizes, claimed, right = (bins.cpu().bincount(one.cpu().float()) for one in (torch.ones_like(found), found, is_true))
    return {
        "accuracy": int(((found >= 0.5) == is_true).sum()) / len(triples),
        "calibration_error": (claimed - right).abs().sum().item() / max(1, len(found)),
        "bins": [
            {"triples": int(size), "probability": mean / size, "true_share": count / size}
            for size, mean, count in zip(sizes.tolist(), claimed.tolist(), right.tolist(), strict=True)
            if size
        ],
        "false_share": share,
        "triples": len(triples),
        "unscored": int((~is_scored).sum()),
    }
