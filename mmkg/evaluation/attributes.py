"""Attribute prediction: the rank of a held-out value among those of its attribute."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmkg.evaluation.metrics import metrics
from mmkg.model.embeddings import Embeddings
from mmkg_datasets.attributes import Fact
from mmkg_encoders.base import Ragged

_ROWS_AT_ONCE = 4096


class Question(NamedTuple):
    """Some held-out values of one attribute."""

    attribute: str
    rows: list[int]
    answers: Tensor
    scores: Tensor
    """[row, value], from the vectors alone."""
    given: Ragged
    others: Tensor
    """[row, value]: the entity's other true values."""


def questions(model: Embeddings, facts: Sequence[Fact]) -> Iterator[Question]:
    """For those facts whose value is a class, and which training did not see."""
    classifier = model.attribute_classifier
    assert classifier
    values, view = classifier.values, model.without_attributes()
    asked: dict[str, list[tuple[int, str, int]]] = defaultdict(list)
    true: dict[str, set[int]] = defaultdict(set)
    for row, (label, attribute, value) in enumerate(facts):
        for answer in set(values.ids([(attribute, value)])).difference(values.known.get(label, ())):
            asked[attribute].append((row, label, answer))
            true[label].add(answer)
    for attribute, everything in asked.items():
        span = values.spans[attribute]
        for first in range(0, len(everything), _ROWS_AT_ONCE):
            rows, labels, answers = zip(*everything[first : first + _ROWS_AT_ONCE], strict=True)
            ids = torch.tensor([model.entity_ids.get(label, -1) for label in labels], device=model.device)
            others = np.zeros((len(rows), len(span)), bool)
            for line, label, answer in zip(others, labels, answers, strict=True):
                line[[v - span.start for v in (*true[label], *values.known.get(label, ())) if v in span]] = True
                line[answer - span.start] = False
            scores = classifier.scores(attribute, view.vectors[ids] * (ids >= 0)[:, None])
            places, mask = ids.new_tensor(answers) - span.start, torch.from_numpy(others).to(model.device)
            yield Question(attribute, list(rows), places, scores, classifier.given(labels), mask)


def measure_attributes(model: Embeddings, facts: Sequence[Fact]) -> dict[str, Any]:
    """Filtered metrics, apart for categories and for the bins of numbers. What cannot be scored is a miss."""
    classifier = model.attribute_classifier
    assert classifier
    values, ranks = classifier.values, np.full((3, len(facts)), np.inf)
    counts = torch.tensor(values.matrix(values.known).sum(0), device=model.device)
    for one in questions(model, facts):
        span = values.spans[one.attribute]
        best = classifier.correlated(one.attribute, one.scores, one.given, classifier.shares_of(one.attribute))
        for line, scores in zip(ranks, (best, one.scores, counts[span.start : span.stop].expand_as(best)), strict=True):
            true, scores = scores.gather(1, one.answers[:, None]), scores.masked_fill(one.others, -torch.inf)
            line[one.rows] = ((scores > true).sum(1) + ((scores == true).sum(1) + 1) / 2).cpu().numpy()
    is_numeric = np.array([attribute in values.bins.edges for _, attribute, _ in facts], bool)
    last, result = max(map(len, values.spans.values())), {}
    for key, chosen in (("attribute", ~is_numeric), ("numeric_attribute", is_numeric)):
        if chosen.any():
            full, plain, frequent = (metrics(line[chosen], last) for line in ranks)
            sizes = {"values": int(chosen.sum()), "unscored": int(np.isinf(ranks[0, chosen]).sum())}
            result[key] = full | sizes | {"without_correlation": plain, "frequency_baseline": frequent}
    return result
