"""What a step trains on. Every draw derives from the seed and the step."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Dice:
    """Random numbers on a device, from a seed and any whole numbers that name the occasion."""

    def __init__(self, device: torch.device, *occasion: int) -> None:
        self.seed = int(np.random.SeedSequence(occasion).generate_state(1)[0])
        self._source: dict[str, Any] = {"generator": torch.Generator(device).manual_seed(self.seed), "device": device}

    def uniform(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.rand(shape, dtype=dtype, **self._source)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, **self._source)

    def below(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, **self._source)

    def permutation(self, size: int) -> Tensor:
        return torch.randperm(size, **self._source)


class Shuffled:
    """Batches that go through the triples in a new order in each epoch."""

    def __init__(self, triples: Tensor, groups: int, n: int, seed: int) -> None:
        self._triples, self._seed, self._epoch = triples, seed, -1
        self._groups, self.size = groups, groups * n

    def batch(self, step: int, dice: Dice) -> tuple[Tensor, Tensor]:
        """Heads and tails [2, group, n], and relations [group, n]."""
        epoch, place = divmod(step, math.ceil(len(self._triples) / self.size))
        if epoch != self._epoch:
            order = Dice(self._triples.device, self._seed, epoch, 1).permutation(len(self._triples))
            self._epoch, self._order = epoch, order
        places = torch.arange(place * self.size, (place + 1) * self.size, device=self._order.device)
        rows = self._triples.index_select(0, self._order[places % len(self._order)])
        rows = rows.T.unflatten(1, (self._groups, -1))
        return rows[::2], rows[1]


class Grouped:
    """Batches of few relations, so that a projection is a matrix product. Every triple is equally likely."""

    def __init__(self, triples: Tensor, groups: int, n: int) -> None:
        self._triples = triples[triples[:, 1].argsort(stable=True)]
        self._counts = triples[:, 1].bincount()
        self._starts = self._counts.cumsum(0) - self._counts
        self._groups, self._n, self.size = groups, n, groups * n

    def batch(self, step: int, dice: Dice) -> tuple[Tensor, Tensor]:
        """Heads and tails [2, group, n], and relations [group, 1]."""
        relations = self._triples[dice.below(len(self._triples), self._groups, 1), 1]
        places = self._starts[relations] + dice.below(1 << 62, self._groups, self._n) % self._counts[relations]
        return self._triples[places].permute(2, 0, 1)[::2], relations
