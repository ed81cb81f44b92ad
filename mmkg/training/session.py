"""Runs stages with a progress bar, and keeps their record."""

import copy
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from mmkg.evaluation.ranking import Ranker
from mmkg.model.embeddings import FALLBACK, Embeddings
from mmkg.options import STRUCTURE
from mmkg.plugins import scorer_name
from mmkg.runtime import reused_memory
from mmkg.training.checkpoints import Checkpoints
from mmkg.training.negatives import Strangers
from mmkg.training.problem import Problem, Tables
from mmkg.training.sampling import Dice
from mmkg.training.stopping import Interrupted
from mmkg.training.team import SharedRanker
from mmkg.training.trainer import Stage, Trainer
from mmkg_datasets.errors import InputError
from mmkg_encoders.progress import progress

_VALIDATED_AT_THE_END = 10_000
_VALIDATED_ON_THE_WAY = 1000
_DIVERGED = "Training diverged. Lower the learning rate, or look for huge feature values."
_VALIDATIONS = 10
_SOONER_AT_THE_END = 10  # a stage that ends is kept unless it is quick to repeat
_STEPS_BETWEEN_VALIDATIONS = 40  # at least, so that a short run does not spend its time on them
_SCORES_AT_THE_END, _SCORES_ON_THE_WAY = 5e8, 1.5e7  # triples × entities: a larger graph has a smaller sample

Callback = Callable[[dict[str, Any]], object]


class Session:
    def __init__(
        self, blank: Embeddings, problem: Problem, checkpoints: Checkpoints, callback: Callback | None
    ) -> None:
        """`blank` has labels and triples, but no vectors yet."""
        self._checkpoints, self._stages, self._callback = checkpoints, itertools.count(), callback
        self.signals: list[int] = []
        """One that arrives here stops the run."""
        self.fallback: list[Embeddings] = []
        """The model to keep if a stage is stopped before it has caught up. Copies of the session share the list."""
        self._blank, self.problem, self.record = blank, problem, blank.record
        self.record |= {"seconds": 0.0, "history": []}
        valid, entities = blank.triples["valid"], len(blank.entities)
        size = min(_VALIDATED_AT_THE_END, max(1000, int(_SCORES_AT_THE_END / entities)))
        self._few = min(_VALIDATED_ON_THE_WAY, max(64, int(_SCORES_ON_THE_WAY / entities)))
        sample = valid[Dice(valid.device, blank.options.seed, 4).permutation(len(valid))[:size]]
        # The filter and the candidates leave out test, which thus has no say in any choice.
        known = torch.cat([blank.triples["train"], valid])
        candidates = known[:, ::2].flatten().bincount(minlength=len(blank.entities)) > 0
        self.valid: Ranker = SharedRanker(problem.team, sample, known, candidates)

    def plainer(self) -> Session:
        """A session of the scorer that this one starts from, with no types. It adds to the same record."""
        other, kind = copy.copy(self), self._blank.scorer_kind.starts_from or self._blank.scorer_kind
        options = replace(self._blank.options, type_projection="none", scorer=scorer_name(kind))
        other._blank = replace(self._blank, options=options, scorer_kind=kind)
        other.problem = Problem(other._blank, Strangers(self._blank.triples["train"]), self.problem.team)
        return other

    def train(self, stage: Stage, start: Tables) -> tuple[Embeddings, Tables]:
        """The record's `seconds` count the steps alone, without compilation and validation."""
        trainer, number, record = Trainer(self.problem, stage, start), next(self._stages), self.record
        gap, done = max(trainer.steps / _VALIDATIONS, _STEPS_BETWEEN_VALIDATIONS), 0
        if saved := self._checkpoints.read(number):
            trainer.restore(saved[0])
            done = saved[1].pop("done")
            record |= saved[1]
        if self._summed(done)[0] != done * self.problem.team.size:
            raise InputError("The ranks see different checkpoints. Give --out a folder that all the machines share.")
        trainer.compile()
        with reused_memory(), progress(f"Training on {stage.name}", trainer.steps - done, "step") as bar:
            for steps in trainer.windows(done):
                started = time.perf_counter()
                is_last, loss = steps.stop == trainer.steps, trainer.run(steps).item() / self.problem.team.size
                is_due = self._checkpoints.is_due(_SOONER_AT_THE_END if is_last else 1)
                loss, due, stopping, signal = self._summed(loss, is_due, len(self.signals), sum(self.signals))
                record["seconds"] += time.perf_counter() - started
                if not math.isfinite(loss):
                    raise InputError(_DIVERGED)
                if is_last or (steps.stop // gap > steps.start // gap and trainer.steps - steps.stop > gap / 2):
                    mrr = self._glimpse(self._model(trainer)) if len(self.valid.triples) else None
                    point = {"stage": stage.name, "step": steps.stop, "steps": trainer.steps, "loss": loss, "mrr": mrr}
                    record["history"].append(point := point | {"seconds": record["seconds"]})
                    bar.set_postfix_str(f"valid MRR {mrr:.3f}" if mrr else "", refresh=False)
                    if self._callback and self.problem.team.leads:
                        self._callback(dict(point))
                bar.update(len(steps))
                if stopping or due:
                    about = {"done": steps.stop, "seconds": record["seconds"], "history": record["history"]}
                    self._checkpoints.write(number, (trainer.state(), about))
                if stopping:
                    best = max([*self.fallback, self._model(trainer)], key=self._glimpse)
                    raise Interrupted(best, round(signal / stopping))
        self.fallback[:] = [model := self._model(trainer)]
        return model, trainer.tables

    def _summed(self, *numbers: float) -> list[float]:
        """Over the team, which thus decides as one."""
        if self.problem.team.size == 1:
            return list(numbers)
        return self.problem.team.sum(torch.tensor(numbers, dtype=torch.float64, device=self._blank.device)).tolist()

    def _glimpse(self, model: Embeddings) -> float:
        few = self.valid.only(slice(self._few))
        return few.mrr(model.predictor(model.weights))

    def _model(self, trainer: Trainer) -> Embeddings:
        views = trainer.views()
        if not all(view.vectors.sum().isfinite() for view in views.values()):
            raise InputError(_DIVERGED)
        weights = dict.fromkeys(views, FALLBACK) | {STRUCTURE: 1.0}
        tables = trainer.tables.present
        return replace(
            self._blank,
            relation_vectors=tables["relations"].learned,
            type_matrices=tables["types"].learned if "types" in tables else None,
            shared=tables["shared"].learned if "shared" in tables else None,
            inertia={name: table.inertia for name, table in tables.items()},
            views=views,
            weights=weights,
        )
