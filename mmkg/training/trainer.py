"""The training loop."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmkg.model.attributes import Values
from mmkg.model.embeddings import Embeddings
from mmkg.model.predictor import by_relation
from mmkg.model.views import Reading, View
from mmkg.options import STRUCTURE
from mmkg.training.adagrad import Regulariser
from mmkg.training.attributes import AttributeLoss
from mmkg.training.corruption import CorruptionObjective
from mmkg.training.encoding import EncoderTrainer
from mmkg.training.mixing import Mixture
from mmkg.training.negatives import Strangers
from mmkg.training.objective import Batch, Objective, SideLoss, Term
from mmkg.training.paths import PathLoss
from mmkg.training.sampling import Dice, Grouped, Shuffled
from mmkg.training.softmax import SoftmaxObjective
from mmkg.training.table import Rows, Table

_INITIAL_SPREAD = 0.01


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


class Tables(NamedTuple):
    entities: Table
    relations: Table
    types: Table | None = None
    shared: Table | None = None
    maps: Table | None = None
    targets: Table | None = None
    """These two are KR-EAR's, while it shapes the entities."""

    @property
    def present(self) -> dict[str, Table]:
        return {name: table for name, table in self._asdict().items() if table}


class Problem:
    """What all the stages of a run share."""

    def __init__(self, blank: Embeddings, strangers: Strangers, values: Values | None = None) -> None:
        """`blank` has labels, triples and options, but no vectors yet."""
        train = blank.triples["train"]
        self.scorer, self.options, self.projection = blank.plain_scorer, blank.options, blank.projection
        self._train = train
        self.in_train = train[:, ::2].flatten().bincount(minlength=len(blank.entities)) > 0
        self._relations, options = len(blank.relations), self.options
        kind = SoftmaxObjective if options.loss == "softmax" else CorruptionObjective
        relations = self._relations
        if kind is CorruptionObjective and options.directions == 2:  # paths need the reverse relations trained
            train, relations = self._in_both_directions(), 2 * relations
        self.objective: Objective[Any] = kind(blank.scorer, options, train, relations, strangers)
        self.side_losses: list[SideLoss] = [PathLoss(blank)] if options.path_loss else []
        self._attributes = None
        if values and options.attribute_loss:
            self._attributes = AttributeLoss(values, blank, self.in_train, options.batch_size, options.attribute_loss)
            self.side_losses.append(self._attributes)
        n = self.objective.group_size
        groups = max(1, round(options.batch_size / n))
        self.batches = Grouped(train, groups, n) if self.objective.grouped else Shuffled(train, groups, n, options.seed)
        self.steps_per_epoch = math.ceil(len(train) / self.batches.size)

    def initial_tables(self, plainer: Tables | None = None) -> Tables:
        """Small random rows, which start with those of a `plainer` scorer."""
        dice, scorer = Dice(self.in_train.device, self.options.seed), self.scorer
        entities = dice.normal(len(self.in_train), scorer.entity_width) * self.in_train[:, None]
        relations = dice.normal(self._relations * self.options.directions, scorer.relation_width)
        types = entities.new_zeros(len(self.projection.nodes), self.projection.width**2) if self.projection else None
        shared = dice.normal(1, scorer.shared_width) * _INITIAL_SPREAD if scorer.shared_width else None
        tables = self.tables(entities * _INITIAL_SPREAD, relations * _INITIAL_SPREAD, types, shared)
        if self._attributes:
            tables = tables._replace(**self._attributes.tables(dice))
        for table, start in zip(tables, plainer or (), strict=False):
            if table and start:
                table.restore(slice(len(start.learned)), start.learned, start.inertia)
        if scorer.defines("initialise"):
            self._initialise(tables.relations.learned, tables.entities.learned)
        return tables

    def tables(self, entities: Tensor, relations: Tensor, types: Tensor | None, shared: Tensor | None) -> Tables:
        n3, limit, scorer = self.options.n3 or 0.0, self.options.max_norm or 0.0, self.scorer
        # A gathered entity serves each direction of its triple, and a group's relation all the triples of the group.
        entity_n3, relation_n3 = (
            n3 * self.options.directions,
            n3 * (self.objective.group_size if self.objective.grouped else 1),
        )
        is_complex = scorer.is_complex and scorer.relation_width >= scorer.dim  # angles are not
        return Tables(
            Table(entities, Regulariser(entity_n3, scorer.is_complex, limit, (scorer.entity_parts, scorer.dim))),
            Table(relations, Regulariser(relation_n3, is_complex, limit, (scorer.limited_relation_parts, scorer.dim))),
            None if types is None else Table(types, Regulariser(relation_n3)),
            None if shared is None else Table(shared, Regulariser()),
        )

    def _in_both_directions(self) -> Tensor:
        return torch.cat([self._train, self._train.flip(1) + self._train.new_tensor([0, self._relations, 0])])

    def _initialise(self, relations: Tensor, entities: Tensor) -> None:
        triples = self._in_both_directions() if self.options.directions == 2 else self._train
        pairs = {int(relation): triples[places, ::2] for relation, places in by_relation(triples[:, 1])}
        counts = entities.new_tensor([[len(p[:, 0].unique()), len(p), len(p[:, 1].unique())] for p in pairs.values()])
        most_ends = counts[:, ::2].max()
        shares = counts / torch.stack([most_ends, counts[:, 1].max(), most_ends])
        for (relation, own), share in zip(pairs.items(), shares, strict=True):
            self.scorer.initialise(relations[relation], entities, own, share)


def residual_part(views: Sequence[View], in_train: Tensor) -> Tensor | float:
    """Training adds one of an entity's residual views to its row at random, so the model adds their mean."""
    if not views:
        return 0.0
    counts = torch.stack([view.has for view in views]).sum(0).clamp_min(1)
    return sum(view.vectors for view in views) * (in_train / counts)[:, None]


class Trainer:
    """Runs a stage on its own copy of the tables."""

    def __init__(self, problem: Problem, stage: Stage, start: Tables) -> None:
        self._problem, self.stage, self._device = problem, stage, problem.in_train.device
        readings, entities = list(stage.readings.values()), len(problem.in_train)
        self.tables = Tables(
            start.entities.copy(entities * len(readings), stage.penalty),
            start.relations.copy(),
            *(table and table.copy() for table in start[2:]),
        )
        has = torch.stack([problem.in_train, *(reading.has for reading in readings)])[1:]
        self._mixture = Mixture(stage.alpha, has, [list(stage.readings).index(view) for view in stage.residual])
        self._encoders = (
            EncoderTrainer(readings, self.tables.entities, self.tables.entities.learned) if readings else None
        )
        self.steps = math.ceil(stage.epochs * problem.steps_per_epoch)
        # Few entities are cheap to encode, so their encoders can learn at every step.
        self._window = 8 if not readings else 3 if entities > 4096 else 1

    def windows(self, first: int) -> Iterator[range]:
        return (range(start, min(start + self._window, self.steps)) for start in range(first, self.steps, self._window))

    def state(self) -> dict[str, Tensor]:
        return self._table_state() | (self._encoders.state() if self._encoders else {})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self._table_state().items():
            tensor.copy_(state[name])
        if self._encoders:
            self._encoders.restore(state)

    def run(self, steps: range) -> float:
        """Take the steps of a window, and return the mean loss of a triple."""
        batches = {step: self._sample(step) for step in steps}
        with self._encoding([batch.entities for batch in batches.values()], steps.start):
            losses = [self._step(batch, step) for step, batch in batches.items()]
        return torch.stack(losses).mean().item() / self._problem.batches.size

    def compile(self) -> None:
        """Compile or load the kernels, and change nothing."""
        gradients = self._gradients(self._triples(self._sample(0)))[1]["entities"][1]
        self.tables.entities.update(Rows([gradients.new_empty(0, dtype=torch.long)]), gradients[:0], 0.0)

    def views(self) -> dict[str, View]:
        learned, in_train = self.tables.entities.learned, self._problem.in_train
        views = {name: reading.view(learned) for name, reading in self.stage.readings.items()}
        structure = learned + residual_part([views[name] for name in self.stage.residual], in_train)
        return {STRUCTURE: View(structure, in_train), **views}

    def _table_state(self) -> dict[str, Tensor]:
        tables = self.tables.present
        return {f"{name}.{place}": part for name, table in tables.items() for place, part in enumerate(table.state)}

    def _sample(self, step: int) -> Batch:
        problem, dice = self._problem, Dice(self._device, self._problem.options.seed, step, 2)
        return problem.objective.sample(*problem.batches.batch(step, dice), self._mixture, dice)

    def _encoding(self, uses: list[Rows], step: int) -> AbstractContextManager[None]:
        if self._encoders is None:
            return nullcontext()
        rows = torch.cat([part for use in uses for part in (use.flat, use.bases) if part is not None])
        return self._encoders.window(rows, step / self.steps, Dice(self._device, self._problem.options.seed, step, 3))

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
        dice = Dice(self._device, options.seed, step, 5) if sides else None
        terms, losses = [self._triples(batch), *(side.sample(dice) for side in sides if dice)], []
        for term in filter(None, terms):
            loss, gradients = self._gradients(term)
            losses.append(loss)
            for name, (rows, gradient) in gradients.items():
                self.tables.present[name].update(
                    rows, gradient, rate * (1 if name == "entities" else options.relation_rate)
                )
        return losses[0]
