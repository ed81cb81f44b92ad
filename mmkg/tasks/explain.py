"""The rules of a graph, and the evidence for a triple."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.model.embeddings import ALL, Embeddings
from mmkg.model.sides import Side
from mmkg.paths.rules import Miner, Rules
from mmkg.paths.walks import between, directed, unpacked
from mmkg.tasks.lookup import Lookup, check_top
from mmkg_datasets.errors import InputError

_PATHS_SHOWN = 3
_LEAST_WEIGHT = 1e-3  # a view with less is only a fallback


class Explainer:
    """A relation's rules are mined when it is first asked about, unless the model has its own."""

    def __init__(self, model: Embeddings) -> None:
        self._model, self._rules_of = model, cache(self._mine)

    def of_grown(self, model: Embeddings) -> Explainer:
        """For the same model with a new entity, which changes no rule."""
        other = Explainer(model)
        other._rules_of = self._rules_of
        return other

    def rules(self, relation: str | None, top: int, least_confidence: float, least_support: int) -> pd.DataFrame:
        check_top(top)
        if not 0 <= least_confidence <= 1:
            raise InputError(f"The least confidence must be from 0 to 1, not {least_confidence}.")
        model, trained = self._model, self._model.trained_relations
        relations = trained.nonzero()[:, 0] if relation is None else Lookup(model).relations([relation], trained)
        rules = self._miner.mine((2 * relations).tolist())
        # Those that may make the list are counted again, over the whole graph.
        rules = rules.only(rules.support >= 0.8 * least_confidence * rules.pairs)
        rules = self._miner.recounted(rules.only(np.argsort(-rules.merit, kind="stable")[: 2 * top + 50]))
        rules = rules.only((rules.support >= least_confidence * rules.pairs) & (rules.support >= least_support))
        rules = rules.only(np.argsort(-rules.merit, kind="stable")[:top])
        rows = []
        for step, path, support, pairs in zip(*(column.tolist() for column in rules), strict=True):
            steps = [one for one in unpacked(np.array(path)).tolist() if one >= 0]
            atoms = self._triples(["x", *"ab"[: len(steps) - 1], "y"], steps)
            body, name = " ∧ ".join(f"{r}({h}, {t})" for h, r, t in atoms), model.relations[step // 2]
            rows.append((support / pairs, support, f"{name}(x, y) ← {body}", name, atoms))
        return pd.DataFrame(rows, columns=["confidence", "support", "rule", "relation", "body"])

    def explain(self, triples: Tensor, sides: Sequence[Side], view: str) -> list[dict[str, Any]]:
        """For each triple, asked for on that side: the score of `relation` is the mean of the other two."""
        model = self._model
        is_used = [
            view == ALL and f"paths.{'relation' if s == 'relation' else 'entity'}" in model.bonus_weights for s in sides
        ]
        parts = zip(self._paths(triples), is_used, self._parts(triples, sides, view), triples.tolist(), strict=True)
        return [
            {"paths": paths, "paths_in_score": used, "views": views, "pictures": self._pictures(triple)}
            for paths, used, views, triple in parts
        ]

    @cached_property
    def _miner(self) -> Miner:
        model = self._model
        return Miner(model.links, model.triples["train"].cpu().numpy(), model.options.path_steps)

    def _mine(self, step: int) -> dict[int, tuple[float, int, int]]:
        own: Rules | None = self._model.rules
        rules = own.only(own.steps == step) if own else self._miner.mine([step])
        counts = zip(rules.merit.tolist(), rules.support.tolist(), rules.pairs.tolist(), strict=True)
        return dict(zip(rules.paths.tolist(), counts, strict=True))

    def _triples(self, entities: list[str], steps: list[int]) -> list[list[str]]:
        """A walk as the triples that it follows, each in its own direction."""
        ends = zip(entities, steps, entities[1:], strict=False)
        return [[a, self._model.relations[step // 2], b][:: -1 if step % 2 else 1] for a, step, b in ends]

    def _paths(self, triples: Tensor) -> list[list[dict[str, Any]]]:
        model, pairs = self._model, directed(triples.cpu().numpy())
        hits: list[list[Any]] = [[] for _ in pairs]
        for found in between(model.links, pairs, model.options.path_steps):
            for row, (pair, path) in enumerate(zip(found.pairs.tolist(), found.paths.tolist(), strict=True)):
                if rule := self._rules_of(int(pairs[pair, 1])).get(path):
                    hits[pair].append((*rule, path, found.via[row].tolist()))

        def described(pair: np.ndarray, support: int, count: int, path: int, via: list[int]) -> dict[str, Any]:
            entities = [model.entities[one] for one in (pair[0], *via, pair[2]) if one >= 0]
            steps = unpacked(np.array(path)).tolist()[: len(entities) - 1]
            names, text = [model.names.get(label, label) for label in entities], ""
            for name, step in zip(names, steps, strict=False):
                text += f"{name} {'←' if step % 2 else '—'}{model.relations[step // 2]}{'—' if step % 2 else '→'} "
            walk = self._triples(entities, steps)
            return {"path": text + names[-1], "confidence": support / count, "support": support, "triples": walk}

        # A symmetric relation gives one walk in several directions, of which the best will do.
        distinct = ({(*unpacked(np.array(hit[3])) // 2, *hit[4]): hit for hit in sorted(own)} for own in hits)
        best = (sorted(own.values(), reverse=True)[:_PATHS_SHOWN] for own in distinct)
        return [[described(pair, *hit[1:]) for hit in own] for pair, own in zip(pairs, best, strict=True)]

    def _parts(self, triples: Tensor, sides: Sequence[Side], view: str) -> list[dict[str, float]]:
        """A view's part is its share of one end, times the score with that view there; averaged over both ends."""
        model, weights = self._model, self._model.weights_for(view)
        predictor, ends = model.predictor_for(view), triples[:, ::2].T
        shares = torch.stack([model.views[name].has[ends] * weight for name, weight in weights.items()])
        head_shares = triples.new_tensor([{"head": 2, "relation": 1, "tail": 0}[side] for side in sides]) / 2

        def score(head: Tensor, tail: Tensor) -> Tensor:
            of_tail = predictor.answer_scores(head, triples[:, 1], tail, "tail")
            return of_tail.lerp(predictor.answer_scores(tail, triples[:, 1], head, "head"), head_shares)

        (head, tail), parts = predictor.entities[ends], {}
        for name, share in zip(weights, shares / shares.sum(0), strict=True):
            own = model.views[name].vectors[ends]
            part = (share[0] * score(own[0], tail) + share[1] * score(head, own[1])) / 2
            parts[name] = part.where(share.amax(0) >= _LEAST_WEIGHT, torch.nan).tolist()
        return [{name: own[row] for name, own in parts.items() if own[row] == own[row]} for row in range(len(triples))]

    def _pictures(self, triple: list[int]) -> list[dict[str, Any]]:
        """For each end, the one that attention weighs most."""
        found = []
        for entity in triple[::2]:
            if pictures := [one for one in self._model.album.pictures(entity) if one.attention is not None]:
                chosen = max(pictures, key=lambda one: one.attention or 0)
                about = {"file": chosen.file, "number": chosen.number, "attention": chosen.attention}
                found.append({"entity": self._model.entities[entity], **about})
        return found
