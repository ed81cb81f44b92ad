"""The rank of the true answer among all candidates. Ties take the mean rank."""

import copy
from dataclasses import replace
from functools import cache, partial

import numba
import numpy as np
import torch
from torch import Tensor

from mmkg.model.known import KnownAnswers, bearing_on
from mmkg.model.predictor import Blocks, Predictor
from mmkg.model.sides import COLUMN, Side

ENDS: tuple[Side, Side] = ("head", "tail")


def rank(blocks: Blocks, triples: Tensor, side: Side, known: KnownAnswers) -> Tensor:
    """[triple, 2]: the raw rank, and the rank once the other known answers are filtered out."""
    ranks = torch.empty(len(triples), 2, device=triples.device)
    answers, (starts, ends) = triples[:, COLUMN[side]].contiguous(), known.spans(triples)
    for block, scores in blocks:
        if scores.is_cpu:
            _rank(*(part.numpy() for part in (scores, block, answers, starts, ends, known.answers, ranks)))
        else:
            ranks[block] = _rank_in_torch(scores, answers[block], *known.cells(triples[block]))
    return ranks


class Ranker:
    """Ranks one set of triples under any number of predictors, against one filter."""

    def __init__(
        self, triples: Tensor, known: Tensor, sides: tuple[Side, ...] = ENDS, candidates: Tensor | None = None
    ) -> None:
        self.triples, self.sides, self._candidates = triples, sides, candidates
        self.filter = cache(partial(KnownAnswers, bearing_on(triples, known)))

    def only(self, chosen: Tensor | slice) -> Ranker:
        part = copy.copy(self)
        part.triples = self.triples[chosen]
        return part

    def limited(self, predictor: Predictor) -> Predictor:
        """With only this ranker's candidates."""
        if self._candidates is None:
            return predictor
        return replace(predictor, present=predictor.present & self._candidates)

    def ranks(self, predictor: Predictor, side: Side) -> Tensor:
        """As `rank`. A triple that the predictor cannot score has rank ∞."""
        predictor = self.limited(predictor)
        scorable = predictor.scorable(self.triples)
        triples, ranks = self.triples[scorable], torch.full((len(self.triples), 2), torch.inf, device=scorable.device)
        ranks[scorable] = rank(predictor.scores(triples, side, order_only=True), triples, side, self.filter(side))
        return ranks

    def reciprocal_ranks(self, predictor: Predictor) -> Tensor:
        """For each triple, the mean over head and tail of 1 / filtered rank."""
        return torch.stack([1 / self.ranks(predictor, side)[:, 1] for side in ENDS]).mean(0)

    def mrr(self, predictor: Predictor) -> float:
        return self.reciprocal_ranks(predictor).mean().item()


def _rank_in_torch(scores: Tensor, answers: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    true = scores.gather(1, answers[:, None])
    raw = (1 + scores.shape[1] + (scores > true).sum(1) - (scores < true).sum(1)) / 2
    known, level = scores[rows, columns], true[rows, 0]
    ahead = (1 + (known > level).float() - (known < level).float()) / 2 * (columns != answers[rows])
    return torch.stack([raw, raw.index_add(0, rows, ahead, alpha=-1)], 1)


@numba.njit(parallel=True, cache=True)
def _rank(
    scores: np.ndarray,
    block: np.ndarray,
    answers: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    known: np.ndarray,
    ranks: np.ndarray,
) -> None:
    # A candidate adds 1 to the rank if it is higher, ½ if it ties and 0 if it is lower: (1 + sign) / 2.
    for row in numba.prange(len(block)):
        query, line = block[row], scores[row]
        answer = answers[query]
        true, signs = line[answer], np.int32(0)
        for column in range(len(line)):
            signs = np.int32(signs + np.int32(line[column] > true) - np.int32(line[column] < true))
        raw = (1 + len(line) + signs) / 2
        filtered = raw
        for other in known[starts[query] : ends[query]]:
            if other != answer:
                filtered -= (1 + np.int32(line[other] > true) - np.int32(line[other] < true)) / 2
        ranks[query, 0], ranks[query, 1] = raw, filtered
