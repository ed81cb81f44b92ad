"""What all the stages of a run share: its objective, its batches, and how its tables start."""

import math
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmkg.model.attributes import Values
from mmkg.model.embeddings import Embeddings
from mmkg.model.predictor import by_relation
from mmkg.options import STRUCTURE
from mmkg.training.adagrad import Regulariser
from mmkg.training.corruption import CorruptionObjective
from mmkg.training.kr_ear import AttributeLoss
from mmkg.training.negatives import Strangers
from mmkg.training.objective import Objective, SideLoss
from mmkg.training.paths import PathLoss
from mmkg.training.sampling import Dice, Grouped, Shuffled
from mmkg.training.softmax import SoftmaxObjective
from mmkg.training.table import Table
from mmkg.training.team import ALONE, Team

_INITIAL_SPREAD = 0.01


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
    def __init__(
        self, blank: Embeddings, strangers: Strangers, team: Team = ALONE, values: Values | None = None
    ) -> None:
        """`blank` has labels, triples and options, but no vectors yet."""
        train = blank.triples["train"]
        self.scorer, self.options, self.projection = blank.plain_scorer, blank.options, blank.projection
        self._train, self.team = train, team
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
        groups += groups % 2 if groups > 8 and not self.objective.grouped else 0  # two threads share them evenly
        self.batches = Grouped(train, groups, n) if self.objective.grouped else Shuffled(train, groups, n, options.seed)
        self.steps_per_epoch = math.ceil(len(train) / self.batches.size)

    def initial_tables(self, plainer: Tables | None = None) -> Tables:
        """Small random rows, which start with those of a `plainer` scorer."""
        dice, tables = Dice(self.in_train.device, self.options.seed), self._blank_tables()
        for drawn in filter(None, (tables.entities, tables.relations, tables.shared)):
            drawn.randomise(dice, _INITIAL_SPREAD)
        tables.entities.scale(self.in_train)
        if self._attributes:
            tables = tables._replace(**self._attributes.tables(dice, self.team))
        for table, start in zip(tables, plainer or (), strict=False):
            if table and start:
                table.restore(_every_row(learned := start.learned), learned, start.inertia)
        if self.scorer.defines("initialise"):
            self._initialise(relations := tables.relations.learned.clone(), tables.entities.learned)
            tables.relations.restore(_every_row(relations), relations)
        return tables

    def tables_of(self, model: Embeddings) -> Tables:
        tables = self._blank_tables()
        learned = model.views[STRUCTURE].vectors, model.relation_vectors, model.type_matrices, model.shared
        for table, vectors in zip(tables, learned, strict=False):
            if table and vectors is not None:
                table.restore(_every_row(vectors), vectors)
        return tables

    def _blank_tables(self) -> Tables:
        n3, limit, scorer = self.options.n3 or 0.0, self.options.max_norm or 0.0, self.scorer
        # A gathered entity serves each direction of its triple, and a group's relation all the triples of the group.
        entity_n3 = n3 * self.options.directions
        relation_n3 = n3 * (self.objective.group_size if self.objective.grouped else 1)
        is_complex = scorer.is_complex and scorer.relation_width >= scorer.dim  # angles are not
        of_entities = Regulariser(entity_n3, scorer.is_complex, limit, (scorer.entity_parts, scorer.dim))
        of_relations = Regulariser(relation_n3, is_complex, limit, (scorer.limited_relation_parts, scorer.dim))
        table, types = partial(Table, device=self.in_train.device, team=self.team), self.projection
        return Tables(
            table(len(self.in_train), scorer.entity_width, of_entities),
            table(self._relations * self.options.directions, scorer.relation_width, of_relations),
            table(len(types.nodes), types.width**2, Regulariser(relation_n3)) if types else None,
            table(1, scorer.shared_width, Regulariser()) if scorer.shared_width else None,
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


def _every_row(vectors: Tensor) -> Tensor:
    return torch.arange(len(vectors), device=vectors.device)
