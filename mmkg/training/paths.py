"""PTransE's loss: a path between the ends of a triple should be near its relation."""

import numpy as np
import torch
from torch import Tensor

from mmkg.model.embeddings import Embeddings
from mmkg.model.paths import path_energy, step_rows
from mmkg.paths.walks import between, directed, unpacked
from mmkg.training.objective import Term
from mmkg.training.sampling import Dice
from mmkg.training.table import Rows

_LEAST_SHARE = 0.01  # of a pair's resource, for a path to be kept
_MOST_TRIPLES = 2_000_000


class PathLoss:
    """Σ_p R(p | h, t) / Z × (0.99 P(r | p) + 0.01) × max(0, 2γ + ‖p − r‖ − ‖p − r′‖) (Lin et al., 2015).

    A step draws paths in proportion to their weights, which has that sum as its mean.
    """

    def __init__(self, blank: Embeddings) -> None:
        self._scorer, self._options, self._relations = blank.plain_scorer, blank.options, len(blank.relations)
        train = blank.triples["train"].cpu().numpy()
        train = train[np.random.default_rng(blank.options.seed).permutation(len(train))[:_MOST_TRIPLES]]
        parts = []
        for pairs in (directed(train), directed(train, is_reversed=True)):
            for found in between(blank.links, pairs, blank.options.path_steps, _LEAST_SHARE):
                owners = np.unique(found.pairs, return_inverse=True)[1]
                shares = found.resources / np.bincount(owners, found.resources)[owners]
                parts.append((pairs[found.pairs, 1].astype(np.int32), found.paths, shares.astype(np.float32)))
        steps, paths, shares = map(np.concatenate, zip(*parts, strict=True))
        # No entity is in the loss, so all the uses of a path for a step are one.
        paths, path_of, uses = np.unique(paths, return_inverse=True, return_counts=True)
        keys, rule_of, support = np.unique(path_of << 32 | steps, return_inverse=True, return_counts=True)
        weights = np.bincount(rule_of, shares) * (0.99 * support / uses[keys >> 32] + 0.01)
        rules = torch.from_numpy(np.column_stack([keys & 0xFFFFFFFF, unpacked(paths[keys >> 32])]))
        self._rules = step_rows(rules, self._relations).to(blank.device)
        self._bounds = torch.from_numpy(weights.cumsum() / (weights.sum() or 1)).float().to(blank.device)
        self._count = max(1, blank.options.batch_size // 4)
        self._weight = (blank.options.path_loss or 0) * weights.sum() / len(train) * 4

    def sample(self, dice: Dice) -> Term | None:
        if not len(self._rules):
            return None
        rows = self._rules[torch.searchsorted(self._bounds[:-1], dice.uniform(self._count))]
        rivals = dice.below(2 * self._relations, self._count)

        def loss(relations: list[Tensor]) -> Tensor:
            _, own, other = relations
            both = torch.stack([own, torch.cat([other[:, None], own[:, 1:]], 1)])
            true, false = path_energy(self._scorer, both, rows >= 0)
            return ((2 * self._options.margin + true - false).relu() * (rivals != rows[:, 0])).sum() * self._weight

        return Term({"relations": Rows.unpenalised(rows.clamp_min(0), rivals)}, loss)
