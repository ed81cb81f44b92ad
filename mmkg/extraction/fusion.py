"""Three ways to join a text score and a graph score. Each is fitted on held-out pairs, and ends in a probability."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.preprocessing import OneHotEncoder

FORMS = ("learned", "sum", "bonus")
LEAST_FACTS = 5
_PARTS = {"learned": ["membership", "features"], "control": ["membership"], "text": []}
_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.5, 4.0)
_BONUS_RANKS = (1, 2, 3, 5, 10, 20)
_DEPTHS = (100, 200, 300)
_CURVE_POINTS = 100


class Fusion:
    """Over rows of head, relation, tail and `text`, and the parts of `graph_scores`."""

    def __init__(self, rows: pd.DataFrame, parts: dict[str, pd.DataFrame]) -> None:
        text = rows["text"].to_numpy(float)
        self.text, self.graph = _standard(text), parts["graph"]["score"].to_numpy(float)
        self._ranks, self._parts = parts["graph"]["rank"].to_numpy(), parts
        self._gap = self.text - pd.Series(self.text).groupby([rows["head"], rows["tail"]]).transform("max").to_numpy()
        more = [rows["text_mean"], rows["text_mean"].transform("exp")] if "text_mean" in rows else []
        self._of_text = np.column_stack([self.text, self._gap, *more])
        self._in_graph = parts["membership"].iloc[:, -1].to_numpy(bool)
        self._relations = OneHotEncoder().fit_transform(rows[["relation"]])

    def probabilities(self, form: str, fit: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """For all rows, from those that `fit` marks. The form `control` is `learned` with membership for the graph."""
        if (truth & fit & ~self._in_graph).sum() >= LEAST_FACTS or not (truth & fit & self._in_graph).any():
            return self._fitted(form, fit, truth)
        # Held-out triples have both ends in the graph. That must not teach that no fact about a new entity is true.
        fit = fit & self._in_graph if (fit & self._in_graph & ~truth).any() else fit
        return np.where(self._in_graph, self._fitted(form, fit, truth), self._fitted("text", fit, truth))

    def _fitted(self, form: str, fit: np.ndarray, truth: np.ndarray) -> np.ndarray:
        if (parts := _PARTS.get(form)) is not None:
            dense = _standard(np.column_stack([self._of_text, *(self._parts[part] for part in parts)]))
            features: Any = sparse.hstack([dense, 3 * self._relations], format="csr")
        else:
            choices = product(_WEIGHTS, _BONUS_RANKS if form == "bonus" else [0])
            scores = (self.fixed(form, *choice) for choice in choices)
            features = max(scores, key=lambda one: curve(one[fit], truth[fit], int(truth[fit].sum()))["auc"])[:, None]
        regression = LogisticRegression(alpha=10 if features.shape[1] > 1 else 1, max_iter=500)
        return regression.fit(features[fit], truth[fit]).predict_proba(features)[:, 1]

    def fixed(self, form: str, weight: float, rank: int = 0) -> np.ndarray:
        """The weighted sum; or Weston's bonus, where the graph ranks the text's own choice high for the pair."""
        if form == "sum":
            return self.text + weight * np.nan_to_num(self.graph) / (np.nanstd(np.append(self.graph, 0)) or 1)
        return self.text + weight * ((self._ranks <= rank) & (self._gap == 0))


def _standard(numbers: np.ndarray) -> np.ndarray:
    return (numbers - numbers.mean(0)) / np.maximum(numbers.std(0), 1e-9)


def curve(scores: np.ndarray, truth: np.ndarray, facts: int) -> dict[str, Any]:
    """Precision against the recall of all `facts`, of which some may be no candidate. A score of NaN is none."""
    scores, truth = scores[~np.isnan(scores)], truth[~np.isnan(scores)]
    precision, recall = np.zeros((2, 1))
    if truth.any():
        precision, recall = (part[-2::-1] for part in precision_recall_curve(truth, scores)[:2])
        recall = recall * truth.sum() / facts
    shown = np.unique(recall.searchsorted(np.linspace(0, recall[-1], _CURVE_POINTS)))
    ranked = truth[np.argsort(-scores, kind="stable")]
    return {
        "auc": float(np.diff(recall, prepend=0) @ precision),
        **{f"p@{depth}": float(ranked[:depth].mean()) if len(ranked) >= depth else None for depth in _DEPTHS},
        "curve": {"recall": recall[shown].tolist(), "precision": precision[shown].tolist()},
    }


def cross_validated(predict: Callable[[np.ndarray], np.ndarray], fit: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each row, what `predict` gives when it is fitted without the row's fold."""
    found = np.zeros(len(folds))
    for fold in np.unique(folds):
        found[folds == fold] = predict(fit & (folds != fold))[folds == fold]
    return found
