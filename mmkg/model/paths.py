"""A model's rules as clues, and PTransE's energy of a path."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mmkg.model.clues import Clues
from mmkg.model.sides import Side
from mmkg.paths.evidence import Cells, Evidence
from mmkg.paths.rules import Rules
from mmkg.paths.walks import Links, directed, unpacked
from mmkg.scoring.base import Scorer


@dataclass
class PathClues:
    """Its groups are the steps: 2r for a tail, and 2r + 1 for a head."""

    links: Links
    rules: Rules
    length: int
    scorer: Scorer
    relations: Tensor
    composes: bool

    def __call__(self, triples: Tensor, side: Side | None) -> Clues:
        rows, parts = triples.cpu().numpy(), []
        for is_reversed in (False, True) if side in (None, "relation") else (side == "head",):
            queries = directed(rows, is_reversed)
            if side == "relation":
                cells = self._evidence.of_steps(queries * [1, 0, 1] - [0, 1, 0])
                cells = Cells(*(part[cells.columns % 2 == is_reversed] for part in cells))
                parts.append((cells.rows, cells.columns // 2, cells.columns, cells.features))
            elif side is None:  # like the score, the mean of both directions
                cells = self._evidence.of_steps(queries)
                parts.append((cells.rows, 0 * cells.rows, cells.columns, cells.features / 2))
            else:
                cells = self._evidence.of_ends(queries)
                parts.append((cells.rows, cells.columns, queries[cells.rows, 1], cells.features))
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return Clues(*(torch.from_numpy(part).to(triples.device) for part in joined))

    @cached_property
    def _evidence(self) -> Evidence:
        energies = np.zeros(len(self.rules.steps), np.float32)
        if self.composes and len(energies):
            steps = torch.from_numpy(np.column_stack([self.rules.steps, unpacked(self.rules.paths)]))
            rows = step_rows(steps.to(self.relations.device), len(self.relations) // 2)
            parts = [path_energy(self.scorer, self.relations[part], part >= 0) for part in rows.split(1 << 14)]
            energies = torch.cat(parts).cpu().numpy()
        return Evidence(self.links, self.rules, energies / (energies.mean() if energies.any() else 1), self.length)


def step_rows(steps: Tensor, relations: int) -> Tensor:
    """Their rows in the table of relations; −1 stays."""
    return (steps // 2 + steps % 2 * relations).where(steps >= 0, -1)


def path_energy(scorer: Scorer, vectors: Tensor, present: Tensor) -> Tensor:
    """‖p − r‖, from the rows [..., 4, width] of r and of the path's steps, and which of those are `present`."""
    path = vectors[..., 1, :]
    for place in (2, 3):
        path = scorer.compose(path, vectors[..., place, :]).where(present[..., place, None], path)
    return -scorer.compare.pairs(path, vectors[..., 0, :])
