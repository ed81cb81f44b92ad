"""Scores over ids, from one vector for each entity. Memory follows a block of queries, never all of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mmkg.model.clues import Bonus
from mmkg.model.constraint import TypeConstraint
from mmkg.model.sides import COLUMN, Side
from mmkg.scoring.base import Scorer
from mmkg.scoring.compare import Compare

Blocks = Iterator[tuple[Tensor, Tensor]]
"""Positions among the queries, with their scores [query, candidate]."""
Role = Callable[[Tensor, Tensor], Tensor]

_BLOCK_NUMBERS = 1 << 22  # a block of scores stays in the processor's last cache
_ACCELERATOR_BLOCK_NUMBERS = 1 << 26
_CANDIDATES_AT_ONCE = 1 << 18
_PAIRS_AT_ONCE = 512  # where each is transformed anew for each relation


def blocks_of(positions: Tensor, numbers_each: int) -> tuple[Tensor, ...]:
    budget = _BLOCK_NUMBERS if positions.is_cpu else _ACCELERATOR_BLOCK_NUMBERS
    return positions.split(max(32, budget // numbers_each // 32 * 32)) if len(positions) else ()


def by_relation(relations: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each relation, as a tensor of one id, with the positions that hold it."""
    ordered, positions = relations.sort(stable=True)
    distinct, counts = ordered.unique_consecutive(return_counts=True)
    return zip(distinct[:, None], positions.split(counts.tolist()), strict=True)


@dataclass
class Predictor:
    scorer: Scorer
    entities: Tensor
    """[entity, width]"""
    present: Tensor
    """Which entities have a vector. The others are no candidates."""
    relations: Tensor
    """[R, width], or [2R, width] with reciprocals: row r + R is the reverse of r."""
    trained: Tensor
    """Which of the R relations have a training triple."""
    irreflexive: Tensor
    """Which never link an entity to itself in training. There, an entity is not among its own answers."""
    constraint: TypeConstraint | None = None
    bonuses: Sequence[Bonus] = ()

    @property
    def reciprocal(self) -> bool:
        return len(self.relations) > len(self.trained)

    def scorable(self, triples: Tensor) -> Tensor:
        return self.present[triples[:, ::2]].all(1) & self.trained[triples[:, 1]]

    def is_ruled_out(self, triples: Tensor) -> Tensor:
        return (triples[:, 0] == triples[:, 2]) & self.irreflexive[triples[:, 1]]

    def score(self, triples: Tensor) -> Tensor:
        """One score for each [head, relation, tail]: with reciprocals, the mean of its two directions."""
        scores = self.entities.new_empty(len(triples))
        for relation, positions in by_relation(triples[:, 1]):
            for block in blocks_of(positions, self.entities.shape[1]):
                head, tail = self.entities[triples[block, 0]], self.entities[triples[block, 2]]
                scores[block] = self._score_relations(head, relation, tail)[:, 0]
        for bonus in self.bonuses:
            bonus.add(scores[:, None], triples, None)
        return scores

    def windows(self, side: Side) -> list[range]:
        """Parts of the candidates that can be scored apart. The constraint and the evidence take all at once."""
        count = len(self.trained if side == "relation" else self.entities)
        is_whole = side == "relation" or self.constraint or any(bonus.entity is not None for bonus in self.bonuses)
        size = count if is_whole else _CANDIDATES_AT_ONCE
        return [range(first, min(first + size, count)) for first in range(0, count, size)]

    def scores(self, queries: Tensor, side: Side, *, order_only: bool = False, window: range | None = None) -> Blocks:
        """Every candidate, or those of one of the `windows`, for one side of each triple; the id there is ignored.

        What cannot be the answer gets −∞.
        """
        if side == "relation":
            for block, scores in self._relation_blocks(queries):
                yield block, self._with_bonuses(scores, queries[block], side)
            return
        order_only &= all(bonus.entity is None for bonus in self.bonuses)
        part = slice(window.start, window.stop) if window else slice(0, len(self.entities))
        anchors, absent = queries[:, 2 - COLUMN[side]], (~self.present[part]).nonzero()[:, 0]
        is_inside = (anchors >= part.start) & (anchors < part.stop)
        floor = torch.where(self.irreflexive[queries[:, 1]] & is_inside, -torch.inf, 0.0)
        columns, rivals = (anchors - part.start) * is_inside, replace(self, entities=self.entities[part])
        for block, scores in rivals.entity_blocks(self.entities, anchors, queries[:, 1], side, order_only):
            scores = self._with_bonuses(scores, queries[block], side)
            if self.constraint:
                scores = self.constraint.apply(scores, queries[block, 1], COLUMN[side] // 2)
            scores.index_fill_(1, absent, -torch.inf)
            yield block, scores.scatter_add_(1, columns[block, None], floor[block, None])

    def entity_blocks(
        self, vectors: Tensor, anchors: Tensor, relations: Tensor, side: Side, order_only: bool = False
    ) -> Blocks:
        """Every entity's bare score as the answer to each anchor, which is a row of `vectors`."""
        of_anchor, of_answer, comparison, relations = self.roles(relations, side)
        grouped = self.scorer.grouped or of_answer == self.scorer.query
        everything, last = torch.arange(len(anchors), device=anchors.device), None
        for relation, positions in by_relation(relations) if grouped else [(relations[:1], everything)]:
            vector = self.relations[relation]
            if (answers := of_answer(self.entities, vector)) is not last:
                compare, last = comparison.against(answers, order_only=order_only), answers
            for block in blocks_of(positions, len(self.entities) * comparison.cost):
                own = vector if grouped else self.relations[relations[block]]
                yield block, compare(of_anchor(vectors[anchors[block]], own))

    def answer_scores(self, anchors: Tensor, relations: Tensor, answers: Tensor, side: Side) -> Tensor:
        """What `entity_blocks` gives, for one answer to each anchor. Both come as vectors."""
        of_anchor, of_answer, comparison, relations = self.roles(relations, side)
        rows = self.relations[relations, None]
        return comparison.pairs(of_anchor(anchors[:, None], rows), of_answer(answers[:, None], rows))[:, 0]

    def _with_bonuses(self, scores: Tensor, queries: Tensor, side: Side) -> Tensor:
        for bonus in self.bonuses:
            bonus.add(scores, queries, side)
        return scores

    def roles(self, relations: Tensor, side: Side) -> tuple[Role, Role, Compare, Tensor]:
        """What becomes of the anchor and of an answer, what compares them, and under which rows of `relations`."""
        scorer = self.scorer
        if side == "head" and not self.reciprocal:  # the answer is then the query
            return scorer.candidate, scorer.query, scorer.compare.swapped(), relations
        return scorer.query, scorer.candidate, scorer.compare, relations + len(self.trained) * (side == "head")

    def _relation_blocks(self, queries: Tensor) -> Blocks:
        relations, untrained = torch.arange(len(self.trained), device=queries.device), (~self.trained).nonzero()[:, 0]
        positions, width = torch.arange(len(queries), device=queries.device), self.entities.shape[1]
        if self.scorer.defines("relation_query"):
            blocks, chunks = blocks_of(positions, len(relations) + width), [relations]
        else:
            blocks = blocks_of(positions, _BLOCK_NUMBERS // _PAIRS_AT_ONCE + 1)
            chunks = list(
                relations.split(1 + _BLOCK_NUMBERS // (8 * _PAIRS_AT_ONCE * width * self.scorer.compare.cost))
            )
        for block in blocks:
            head, tail = self.entities[queries[block, 0]], self.entities[queries[block, 2]]
            scores = torch.cat([self._score_relations(head, some, tail) for some in chunks], 1)
            yield block, scores.index_fill_(1, untrained, -torch.inf)

    def _score_relations(self, head: Tensor, relations: Tensor, tail: Tensor) -> Tensor:
        scores = self.scorer.score_relations(head, self.relations[relations], tail)
        if not self.reciprocal:
            return scores
        return (scores + self.scorer.score_relations(tail, self.relations[relations + len(self.trained)], head)) / 2
