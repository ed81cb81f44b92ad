"""The training loop."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor

from mmkg.model.views import Reading, View
from mmkg.options import STRUCTURE
from mmkg.training.encoding import EncoderTrainer
from mmkg.training.mixing import Mixture
from mmkg.training.objective import Batch, Term
from mmkg.training.problem import Problem, Tables
from mmkg.training.sampling import Dice
from mmkg.training.table import Rows


@dataclass(frozen=True)
class Stage:
    """One descent, with a learning rate that decays to zero."""

    name: str
    epochs: float
    learning_rate: float
    """Of the tables. At zero only the encoders learn."""
    readings: Mapping[str, Reading] = field(default_factory=dict)
    alpha: tuple[float, ...] = (1.0,)
    residual: tuple[str, ...] = ()
    """The views that are added to the structural rows."""
    penalty: float = 1.0
    """The share of the N3 penalty that entities bear."""
    for_new_entities: bool = False
    shrinkage: float = 1.0
    """The share of their length with which the structural rows start."""


def residual_part(views: Sequence[View], in_train: Tensor) -> Tensor | float:
    """Training adds one of an entity's residual views to its row at random, so the model adds their mean."""
    if not views:
        return 0.0
    counts = torch.stack([view.has for view in views]).sum(0).clamp_min(1)
    return sum(view.vectors for view in views) * (in_train / counts)[:, None]


class Trainer:
    """Runs a stage: on the given tables or, with encoders, on a copy that has room for their rows.

    Steps are counted in batches. The ranks of a team take one each, and update the tables together.
    """

    def __init__(self, problem: Problem, stage: Stage, start: Tables) -> None:
        self._problem, self.stage, self._device = problem, stage, problem.in_train.device
        readings, entities = list(stage.readings.values()), len(problem.in_train)
        self.tables, self._encoders = start, None
        if readings:
            own = start.entities.copy(entities * len(readings), stage.penalty)
            own.scale(torch.full((entities,), stage.shrinkage, device=self._device))
            self.tables = Tables(own, start.relations.copy(), *(table and table.copy() for table in start[2:]))
            for reading in readings:
                reading.encoder.for_new_entities = stage.for_new_entities
            self._encoders = EncoderTrainer(readings, own, problem.team)
        has = torch.stack([problem.in_train, *(reading.has for reading in readings)])[1:]
        self._mixture = Mixture(stage.alpha, has, [list(stage.readings).index(view) for view in stage.residual])
        self.steps = math.ceil(stage.epochs * problem.steps_per_epoch)
        # Few entities are cheap to encode, so their encoders can learn at every step.
        self._window = (8 if not readings else 3 if entities > 4096 else 1) * problem.team.size

    def windows(self, first: int) -> Iterator[range]:
        return (range(start, min(start + self._window, self.steps)) for start in range(first, self.steps, self._window))

    def state(self) -> dict[str, Tensor]:
        tables = self.tables.present
        found = {f"{name}.{place}": part for name, table in tables.items() for place, part in enumerate(table.state)}
        return found | (self._encoders.state() if self._encoders else {})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, table in self.tables.present.items():
            table.load([state[f"{name}.{place}"] for place in range(2)])
        if self._encoders:
            self._encoders.restore(state)

    def run(self, steps: range) -> Tensor:
        """Take the steps of a window, and return this rank's mean loss of a triple."""
        team = self._problem.team
        batches = {step: self._sample(step + team.rank) for step in steps[:: team.size]}
        with self._encoding([batch.entities for batch in batches.values()], steps.start):
            losses = [self._step(batch, step) for step, batch in batches.items()]
        return torch.stack(losses).mean() / self._problem.batches.size

    def compile(self) -> None:
        """Compile or load the kernels, and change nothing."""
        gradients = self._gradients(self._triples(self._sample(0)))[1]["entities"][1]
        self.tables.entities.update(Rows([gradients.new_empty(0, dtype=torch.long)]), gradients[:0], 0.0)

    def views(self) -> dict[str, View]:
        structure, in_train = self.tables.entities.learned, self._problem.in_train
        views = {name: reading.view(structure) for name, reading in self.stage.readings.items()}
        if self.stage.residual:
            structure = structure + residual_part([views[name] for name in self.stage.residual], in_train)
        return {STRUCTURE: View(structure, in_train), **views}

    def _sample(self, step: int) -> Batch:
        problem, dice = self._problem, Dice(self._device, self._problem.options.seed, step, 2)
        return problem.objective.sample(*problem.batches.batch(step, dice), self._mixture, dice)

    def _encoding(self, uses: list[Rows], step: int) -> AbstractContextManager[None]:
        if self._encoders is None:
            return nullcontext()
        rows = torch.cat([part for use in uses for part in use.parts_added])
        return self._encoders.window(
            rows, step / self.steps, Dice(self._device, self._problem.options.seed, step + self._problem.team.rank, 3)
        )

    def _triples(self, batch: Batch) -> Term:
        projection, rows = self._problem.projection, {"entities": batch.entities, "relations": batch.relations}
        if projection:
            plan = projection.plan(batch.relations.flat)
            rows["types"] = Rows([plan.nodes])

        def loss(entities: list[Tensor], relations: list[Tensor], *types: list[Tensor]) -> Tensor:
            if projection:
                flat = torch.cat([part.flatten(0, -2) for part in relations])
                relations = batch.relations.shaped(projection.rows(plan, flat, types[0][0]))
            return self._problem.objective.loss(batch, entities, relations)

        return Term(rows, loss)

    def _gradients(self, term: Term) -> tuple[Tensor, dict[str, tuple[Rows, Tensor]]]:
        """The loss and, for each table that it read, the rows and their gradients."""
        tables, uses = self.tables.present, dict(term.rows)
        if "shared" in tables:
            uses["shared"] = Rows([torch.zeros(1, dtype=torch.long, device=self._device)])
        gathered = {name: tables[name].gather(rows).requires_grad_() for name, rows in uses.items()}
        if "shared" in tables:
            self._problem.scorer.shared = gathered["shared"][0]
        loss = term.loss(*(rows.shaped(gathered[name]) for name, rows in term.rows.items()))
        gradients = torch.autograd.grad(loss, list(gathered.values()), allow_unused=True)
        found = zip(uses.items(), gradients, strict=True)
        return loss.detach(), {name: (rows, gradient) for (name, rows), gradient in found if gradient is not None}

    def _step(self, batch: Batch, step: int) -> Tensor:
        rate, options = self.stage.learning_rate * (1 - step / self.steps), self._problem.options
        sides = self._problem.side_losses if rate else []
        dice = Dice(self._device, options.seed, step + self._problem.team.rank, 5) if sides else None
        terms, losses = [self._triples(batch), *(side.sample(dice) for side in sides if dice)], []
        for term in filter(None, terms):
            loss, gradients = self._gradients(term)
            losses.append(loss)
            for name, (rows, gradient) in gradients.items():
                self.tables.present[name].update(
                    rows, gradient, rate * (1 if name == "entities" else options.relation_rate)
                )
        return losses[0]
