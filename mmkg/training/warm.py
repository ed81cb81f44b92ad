"""Goes on from an earlier model, on a graph that has grown."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mmkg.model.embeddings import Embeddings
from mmkg.model.projection import schema_nodes
from mmkg.model.views import Reading
from mmkg.options import STRUCTURE, Options
from mmkg.plugins import ENCODER_OPTIONS
from mmkg.training.fusion import fusion_stage
from mmkg.training.problem import Tables
from mmkg.training.session import Session
from mmkg.training.table import Table
from mmkg.training.trainer import residual_part
from mmkg_datasets.errors import InputError, counted, examples
from mmkg_datasets.graph import Graph
from mmkg_datasets.splits import Split
from mmkg_datasets.triples import positions, renumbered

log = logging.getLogger("mmkg")

_RATE = 0.6
_SHAPE = ("scorer", "norm", "dim", "components", "loss", "type_projection")
_ENCODER_SHAPE = {
    "text": ("text_encoder", "max_tokens"),
    "images": ("image_encoder", "image_pooling"),
    "types": ("type_encoder",),
    "attributes": ("attribute_encoder",),
    "features": ("feature_encoder",),
}
_OF_ONE_RUN = (
    "word_vectors",
    "image_weights",
    "checkpoint_seconds",
    "epochs",
    "start_epochs",
    "fusion_epochs",
    "hold_out_entities",
    "all",
    "threads",
    "device",
    "batch_size",
)


def inherited(earlier: Embeddings) -> dict[str, Any]:
    """The options that hold again unless others are given."""
    unused = [option for view, option in ENCODER_OPTIONS.items() if view not in earlier.views]  # these may be paths
    return {name: value for name, value in asdict(earlier.options).items() if name not in (*_OF_ONE_RUN, *unused)}


class WarmStart:
    def __init__(self, earlier: Embeddings, graph: Graph, options: Options) -> None:
        for name in (*_SHAPE, *(name for view in earlier.views for name in _ENCODER_SHAPE.get(view, ()))):
            if (was := getattr(earlier.options, name)) != (wanted := getattr(options, name)):
                raise InputError(f"The earlier model has {name} {was}, which a warm start cannot change to {wanted}.")
        if options.directions != earlier.options.directions:
            raise InputError("A warm start cannot switch path_loss on or off under this loss.")
        if options.hold_out_entities:
            raise InputError("A warm start holds out what the earlier model did, so it takes no hold_out_entities.")
        self.earlier, self._graph = earlier, graph
        self._entities = positions(earlier.entities, graph.entities)
        self._relations = positions(earlier.relations, graph.relations)
        parts = (earlier.triples[part].cpu().numpy() for part in ("train", "valid", "test"))
        train, valid, test = (renumbered(part, self._entities, self._relations) for part in parts)
        self.split = Split(train, valid, test, [])
        if 2 * len(train) < len(earlier.triples["train"]):
            raise InputError("The graph lacks most of the earlier model's entities. Give all of it, not only the news.")
        if lost := [label for label, place in zip(earlier.entities, self._entities, strict=True) if place < 0]:
            log.warning(f"Dropped {counted(len(lost), 'entity')} that the graph no longer has: {examples(lost)}.")

    def train(self, session: Session, readings: Mapping[str, Reading]) -> Embeddings:
        """One stage, in which the views that were trained with the structure are so again."""
        modes = self.earlier.record.get("fusion", {})
        fused = {view: reading for view, reading in readings.items() if modes.get(view, "frozen") != "frozen"}
        mode = next((modes[view] for view in fused), "joint")
        stage = fusion_stage(session.problem.options, fused, mode, session.problem.options.epochs, _RATE)
        session.record["fusion"] = dict.fromkeys(fused, mode)
        return session.train(stage, self._tables(session, stage.residual))[0]

    def _tables(self, session: Session, residual: tuple[str, ...]) -> Tables:
        earlier, problem = self.earlier, session.problem
        tables, structure = problem.initial_tables(), earlier.views[STRUCTURE]
        free = structure.vectors - residual_part([earlier.views[view] for view in residual], structure.has)
        entities = np.where(structure.has.cpu().numpy(), self._entities, -1)
        _carry(tables.entities, entities, free, earlier.inertia["entities"])
        tables.entities.scale(problem.in_train)
        shifts = len(self._graph.relations) * np.arange(problem.options.directions)[:, None]
        relations = np.where(self._relations < 0, -1, self._relations + shifts).ravel()
        _carry(tables.relations, relations, earlier.relation_vectors, earlier.inertia["relations"])
        if problem.projection and tables.types and earlier.type_matrices is not None:
            nodes = positions(schema_nodes(earlier.schema), problem.projection.nodes)
            _carry(tables.types, nodes, earlier.type_matrices, earlier.inertia["types"])
        if tables.shared and earlier.shared is not None:
            _carry(tables.shared, np.zeros(1, int), earlier.shared, earlier.inertia["shared"])
        return tables


def _carry(table: Table, places: np.ndarray, vectors: Tensor, inertia: Tensor) -> None:
    """Write old rows to their `places`, where those are not −1. Rows that `add` made have no inertia."""
    rows = torch.tensor(places, device=table.device)
    vectors, inertia = vectors.to(rows.device), pad(inertia, (0, len(vectors) - len(inertia))).to(rows.device)
    table.restore(rows[rows >= 0], vectors[rows >= 0], inertia[rows >= 0])
