"""The best answers to queries that each leave out a head, a relation or a tail."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.classification import logits
from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.known import KnownAnswers
from mmkg.model.sides import COLUMN, Side
from mmkg.tasks.lookup import Lookup, check_top
from mmkg_datasets.errors import InputError

Query = Sequence[str | None]
"""Head, relation and tail, one of them None."""


class Answers(NamedTuple):
    queries: Tensor
    triples: Tensor
    scores: Tensor
    known: Tensor


class Limits(NamedTuple):
    """Which answers are listed."""

    top: int
    candidates: list[str] | None
    type: str | None
    include_known: bool


Explain = Callable[[Tensor, Sequence[Side], str], list[dict[str, Any]]]


class Answerer:
    """A model under one view. What it builds for a query is kept for the next."""

    def __init__(self, model: Embeddings, view: str, type_constraint: bool = False) -> None:
        self._model, self._view, self._lookup = model, view, Lookup(model)
        self.predictor = model.predictor_for(view, type_constraint)
        self._known = cache(lambda side: KnownAnswers(model.known, side))

    def ids(self, queries: Sequence[Query], asked: Side | None = None) -> Tensor:
        ids = torch.zeros(len(queries), 3, dtype=torch.long, device=self._model.device)
        for side, column in COLUMN.items():
            if side != asked:
                ids[:, column] = self._labels_to_ids((str(query[column]) for query in queries), side)
        return ids

    def answer(self, queries: Sequence[Query], limits: Limits, explain: Explain | None = None) -> pd.DataFrame:
        """The column `query` counts the queries from 0."""
        check_top(limits.top)
        for number, query in enumerate(queries, 1):
            if list(query).count(None) != 1:
                where = f"Query {number}: give" if len(queries) > 1 else "Give"
                raise InputError(f"{where} exactly two of head, relation and tail; the third is predicted.")
        nothing = self.ids([])
        found = [Answers(nothing[:, 0], nothing, nothing[:, 0].float(), nothing[:, 0].bool())]
        for side, column in COLUMN.items():
            if numbers := [number for number, query in enumerate(queries) if query[column] is None]:
                ids = self.ids([queries[number] for number in numbers], side)
                found.append(self._best(ids, ids.new_tensor(numbers), side, limits))
        answers = Answers(*map(torch.cat, zip(*found, strict=True)))
        rows = self._labelled(answers, limits.include_known)
        if explain:
            sides = [list(COLUMN)[list(queries[number]).index(None)] for number in answers.queries.tolist()]
            rows["evidence"] = explain(answers.triples, sides, self._view)
        return rows.sort_values("query", kind="stable", ignore_index=True)

    def _labels_to_ids(self, labels: Iterable[str], side: Side) -> Tensor:
        if side == "relation":
            return self._lookup.relations(labels, self.predictor.trained)
        return self._lookup.entities(labels, self.predictor.present, self._view)

    def _allowed(self, side: Side, limits: Limits) -> Tensor | None:
        """For each candidate."""
        if side == "relation" and limits.type is not None:
            raise InputError("A type limits heads and tails, but this query asks for a relation.")
        allowed = None if limits.type is None else self._lookup.of_type(limits.type)
        if limits.candidates is None:
            return allowed
        listed = torch.zeros_like(self.predictor.trained if side == "relation" else self.predictor.present)
        listed[self._labels_to_ids(limits.candidates, side)] = True
        return listed if allowed is None else listed & allowed

    def _best(self, queries: Tensor, numbers: Tensor, side: Side, limits: Limits) -> Answers:
        """The candidates stream past in windows, and each query keeps its best so far."""
        allowed, known = self._allowed(side, limits), self._known(side)
        best, answers = self.predictor.entities.new_empty(len(queries), 0), queries[:, :0]
        for window in self.predictor.windows(side):
            top = min(limits.top, len(window))
            more, theirs = best.new_empty(len(queries), top), answers.new_empty(len(queries), top)
            for block, scores in self.predictor.scores(queries, side, window=window):
                if not limits.include_known:
                    rows, columns = known.cells(queries[block])
                    inside = (columns >= window.start) & (columns < window.stop)
                    scores[rows[inside], columns[inside] - window.start] = -torch.inf
                if allowed is not None:
                    scores.masked_fill_(~allowed[window.start : window.stop], -torch.inf)
                more[block], theirs[block] = scores.topk(top)
            best, places = torch.cat([best, more], 1).topk(min(limits.top, best.shape[1] + top))
            answers = torch.cat([answers, theirs + window.start], 1).gather(1, places)
        row, place = (best > -torch.inf).nonzero(as_tuple=True)
        triples, (rows, columns) = queries[row], known.cells(queries[: len(queries) * limits.include_known])
        triples[:, COLUMN[side]] = answers[row, place]
        is_known = torch.isin(row << 32 | answers[row, place], rows << 32 | columns)
        return Answers(numbers[row], triples, best[row, place], is_known)

    def _labelled(self, found: Answers, include_known: bool) -> pd.DataFrame:
        model, rows = self._model, self._lookup.labelled(found.triples).assign(score=found.scores.tolist())
        rows.insert(0, "query", found.queries.cpu().numpy())
        if model.calibration and self._view == ALL:
            scores = self.predictor.score(found.triples)
            rows["probability"] = logits(model, model.calibration, found.triples, scores).sigmoid().tolist()
        rows = self._lookup.named(rows)
        if include_known:
            rows["known"] = found.known.cpu().numpy()
        return rows
