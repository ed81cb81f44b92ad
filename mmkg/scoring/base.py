"""A scorer is `compare(query(h, r), candidate(t, r))`. Each states its formula once, over tensors that broadcast."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from mmkg.scoring.compare import L1, L2, Compare, Dot


class Scorer(ABC):
    """Only `query` is needed. The rest has the defaults of a dot product over vectors of `dim` numbers."""

    compare: Compare = Dot()
    entity_parts = 1
    """How many vectors of `dim` numbers an entity has."""
    limited_relation_parts = 0
    """How many such vectors, at the start of a relation's row, keep to the norm limit as an entity's do."""
    components = 1
    """How many comparisons make a score, unless the option of that name says otherwise."""
    is_complex = False
    """Whether neighbouring numbers are the real and imaginary part of one. `dim` must then be even."""
    is_distance = False
    """Whether scores are never positive."""
    grouped = False
    """Whether work goes relation by relation: it must if `candidate` reads the relation, and should if the relation
    is a matrix. Entities then come as [..., n, width], relations as [..., 1, width]."""
    starts_from: type[Scorer] | None = None
    """A plainer scorer to train first. Its rows become the first numbers of this one's."""
    defaults: ClassVar[Mapping[str, float]] = {}
    """Options under the softmax, where those of the other dot products or distances do not suit."""
    shared = torch.empty(0)
    """The `shared_width` learned numbers that all relations have in common."""

    def __init__(self, dim: int, norm: int = 2, components: int = 0) -> None:
        self.dim, self.norm, self.components = dim, norm, components or self.components

    @property
    def entity_width(self) -> int:
        return self.entity_parts * self.dim

    @property
    def relation_parts(self) -> list[int]:
        """The widths of the pieces in a relation's row."""
        return [self.dim] * self.entity_parts

    @property
    def relation_width(self) -> int:
        return sum(self.relation_parts)

    @property
    def shared_width(self) -> int:
        return 0

    def split(self, relation: Tensor) -> tuple[Tensor, ...]:
        return relation.split(self.relation_parts, -1)

    @abstractmethod
    def query(self, head: Tensor, relation: Tensor) -> Tensor: ...

    def candidate(self, tail: Tensor, relation: Tensor) -> Tensor:
        return tail

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        """Optional: the vector that gives the same score when it is compared with the relation."""
        raise NotImplementedError

    def compose(self, path: Tensor, step: Tensor) -> Tensor:
        """Optional: a path's vector after one more relation. Training then also draws paths towards relations."""
        raise NotImplementedError

    def initialise(self, relation: Tensor, entities: Tensor, pairs: Tensor, share: Tensor) -> None:  # noqa: B027
        """Optional: change a relation's first row, in place.

        `pairs` [n, 2] are its heads and tails among `entities`. `share` [3] has its numbers of distinct heads, of
        triples and of distinct tails, as shares of the highest that any relation has.
        """

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Scorer, method)

    def score(self, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:
        return self.compare.pairs(self.query(head, relation), self.candidate(tail, relation))

    def score_relations(self, head: Tensor, relations: Tensor, tail: Tensor) -> Tensor:
        """Each of n pairs, [n, width], under each of m relations, [m, width]: [n, m]."""
        if self.defines("relation_query"):
            return self.compare.cross(self.relation_query(head, tail), relations)
        return self.score(head[None], relations[:, None], tail[None]).T.contiguous()


class Distance(Scorer):
    """A scorer whose score is minus a distance, L1 or L2 by `norm`."""

    is_distance = True

    def __init__(self, dim: int, norm: int = 2, components: int = 0) -> None:
        super().__init__(dim, norm, components)
        self.compare = L1() if norm == 1 else L2()


def mapped(vectors: Tensor, matrix: Tensor) -> Tensor:
    """Each of [..., n, width] under a matrix that is kept as √width M, flat: [..., 1, rows × width] or one for all.

    At that scale a step on the matrix moves an entity about as far as a step on a vector does.
    """
    width = vectors.shape[-1]
    matrix = matrix.squeeze(-2) if matrix.dim() > 1 else matrix
    return (vectors * width**-0.5) @ matrix.unflatten(-1, (-1, width)).mT


def projected(vectors: Tensor, offset: Tensor) -> Tensor:
    """As `mapped`, with the identity added. So the matrix starts as the identity, and the penalty keeps it near."""
    return mapped(vectors, offset).add_(vectors)


def as_complex(reals: Tensor) -> Tensor:
    return torch.view_as_complex(reals.unflatten(-1, (-1, 2)).contiguous())


def as_real(numbers: Tensor) -> Tensor:
    return torch.view_as_real(numbers).flatten(-2)


def joined(*parts: Tensor) -> Tensor:
    """`torch.cat` along the last dimension, with the others broadcast."""
    shape = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return torch.cat([part.expand(*shape, -1) for part in parts], -1)
