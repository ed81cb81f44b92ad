"""One-versus-rest logistic regression over entity types, and the metrics of its predictions."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from scipy import sparse

_COMPONENTS = 256
_STRENGTH = 400.0  # entities / alpha, over features whose variance averages 1
_BOW_STRENGTH = 30.0


def fit_dense(features: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[type, width + 1], with the intercepts last. The fit is on principal components, where it converges quickly."""
    from sklearn.decomposition import PCA

    pca = PCA(min(_COMPONENTS, *features.shape), svd_solver="covariance_eigh")
    with np.errstate(invalid="ignore", divide="ignore"):  # a single entity has no variance
        reduced = pca.fit_transform(features)
    spreads = reduced.std(0)
    scale = np.sqrt((spreads + 1e-3 * spreads.max()) * spreads.mean()) + 1e-12  # half-way to whitening
    fitted = _one_versus_rest(reduced / scale, truth, alpha=len(truth) / _STRENGTH, tol=1e-3, max_iter=200)
    weights = fitted[:, :-1] / scale @ pca.components_
    return np.column_stack([weights, fitted[:, -1] - weights @ pca.mean_]).astype(np.float32)


def bag_of_words(train: list[list[str]], truth: np.ndarray, asked: list[list[str]]) -> np.ndarray:
    """The baseline of Xie et al. (2016): the same regression on TF-IDF vectors. Probabilities [asked, type]."""
    from scipy.special import expit
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectoriser = TfidfVectorizer(analyzer=list, sublinear_tf=True, dtype=np.float32)
    features = vectoriser.fit_transform(train)
    fitted = _one_versus_rest(features, truth, alpha=1 / _BOW_STRENGTH, solver="newton-cg", tol=1e-4)
    return expit(vectoriser.transform(asked) @ fitted[:, :-1].T + fitted[:, -1])


def typing_metrics(truth: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """MAP is the mean over entities of the average precision of their ranked types. F1 cuts at ½."""
    from sklearn.metrics import label_ranking_average_precision_score

    counts = _counts(truth, found)
    return {
        "map": float(label_ranking_average_precision_score(truth, found)) if truth.shape[1] > 1 else 1.0,
        "micro_f1": float(_f1(*counts.sum(1))),
        "macro_f1": float(_f1(*counts)[truth.any(0)].mean()),
    }


def type_rows(types: list[str], truth: np.ndarray, found: np.ndarray) -> list[dict[str, Any]]:
    """For each type that a test entity has."""
    from sklearn.metrics import average_precision_score

    return [
        {
            "type": path,
            "entities": int(actual),
            "precision": float(right / max(1, claimed)),
            "recall": float(right / actual),
            "f1": float(_f1(right, claimed, actual)),
            "average_precision": float(average_precision_score(has, column)),
        }
        for path, has, column, (right, claimed, actual) in zip(
            types, truth.T, found.T, _counts(truth, found).T, strict=True
        )
        if actual
    ]


def _counts(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """[3, type]: the right claims, all claims, and all cases."""
    return np.stack([truth & (found > 0.5), found > 0.5, truth]).sum(1)


def _f1(right: np.ndarray, claimed: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return 2 * right / np.maximum(1, claimed + actual)


def _one_versus_rest(features: np.ndarray | sparse.csr_matrix, truth: np.ndarray, **settings: Any) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    def row(has: np.ndarray) -> np.ndarray:
        if has.any() and not has.all():
            fit = LogisticRegression(**settings).fit(features, has)
            return np.append(fit.coef_, fit.intercept_)
        return np.append(np.zeros(features.shape[1]), np.log((has.sum() + 0.5) / ((~has).sum() + 0.5)))

    # A fit is too small to share among threads, so each takes a type.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, threadpool_limits(1):
        return np.array(list(pool.map(row, truth.T)))
