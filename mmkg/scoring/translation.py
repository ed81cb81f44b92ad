"""Scorers that measure how far the tail lies from where the relation takes the head."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mmkg.scoring.base import Distance, as_complex, as_real, mapped, projected


class Unstructured(Distance):
    """E = ‖h − t‖ (Bordes et al., 2012)."""

    @property
    def relation_parts(self) -> list[int]:
        return [1]

    def query(self, head: Tensor, relation: Tensor) -> Tensor:
        return head + 0 * relation  # for the shape


class TransE(Distance):
    """E = ‖h + r − t‖ (Bordes et al., 2013)."""

    def query(self, head: Tensor, relation: Tensor) -> Tensor:
        return head + relation

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        return tail - head


class PTransEAdd(TransE):
    """TransE, where a path is the sum of its relations (Lin et al., 2015)."""

    def compose(self, path: Tensor, step: Tensor) -> Tensor:
        return path + step


class PTransEMul(TransE):
    """TransE, where a path is the product of its relations (Lin et al., 2015)."""

    def compose(self, path: Tensor, step: Tensor) -> Tensor:
        return path * step


class PTransERnn(TransE):
    """TransE, where a path is c_i = W [c_i−1; r_i] (Lin et al., 2015). W is kept as its offset from the sum."""

    @property
    def shared_width(self) -> int:
        return 2 * self.dim**2

    def compose(self, path: Tensor, step: Tensor) -> Tensor:
        return path + step + mapped(torch.cat([path, step], -1), self.shared)


class RotatE(Distance):
    """E = ‖h ∘ r − t‖ over dim / 2 complex numbers, with |r_i| = 1 (Sun et al., 2019). A row holds r's angles."""

    is_complex = True

    @property
    def relation_parts(self) -> list[int]:
        return [self.dim // 2]

    def query(self, head: Tensor, relation: Tensor) -> Tensor:
        return as_real(as_complex(head) * torch.complex(relation.cos(), relation.sin()))


class SE(Distance):
    """E = ‖M_r1 h − M_r2 t‖ (Bordes et al., 2011)."""

    grouped = True

    @property
    def relation_parts(self) -> list[int]:
        return [self.dim**2] * 2

    def query(self, head: Tensor, relation: Tensor) -> Tensor:
        return projected(head, self.split(relation)[0])

    def candidate(self, tail: Tensor, relation: Tensor) -> Tensor:
        return projected(tail, self.split(relation)[1])


class ProjectedTransE(Distance):
    """TransE after each entity has become its `candidate` for the relation, whose row starts with r."""

    grouped = True
    starts_from = TransE

    def query(self, head: Tensor, relation: Tensor) -> Tensor:
        return self.candidate(head, relation) + self.split(relation)[0]


class TransH(ProjectedTransE):
    """TransE after e − (w_r·e) w_r, on the hyperplane with the unit normal w_r (Wang et al., 2014)."""

    @property
    def relation_parts(self) -> list[int]:
        return [self.dim] * 2

    def candidate(self, tail: Tensor, relation: Tensor) -> Tensor:
        normal = normalize(self.split(relation)[1], dim=-1)
        return tail.addcmul(tail @ normal.mT, -normal)


class TransD(ProjectedTransE):
    """TransE after e + (e_p·e) r_p (Ji et al., 2015). An entity's row holds e and dim × e_p."""

    entity_parts = 2

    def candidate(self, tail: Tensor, relation: Tensor) -> Tensor:
        e, e_p = tail.chunk(2, -1)
        return e.addcmul((e_p * e).mean(-1, keepdim=True), self.split(relation)[1])


class TransR(ProjectedTransE):
    """E = ‖M_r h + r − M_r t‖ (Lin et al., 2015)."""

    @property
    def relation_parts(self) -> list[int]:
        return [self.dim, self.dim**2]

    def candidate(self, tail: Tensor, relation: Tensor) -> Tensor:
        return projected(tail, self.split(relation)[1])


class TranSparseShare(TransR):
    """TransR with a share θ_r = 1 − N_r / N_max of zeros off the diagonal of M_r, for N_r triples (Ji et al., 2016)."""

    def candidate(self, tail: Tensor, relation: Tensor) -> Tensor:
        return _sparsely_projected(tail, self.split(relation)[1])

    def initialise(self, relation: Tensor, entities: Tensor, pairs: Tensor, share: Tensor) -> None:
        _thin(self.split(relation)[1], self.dim, share[1])


class TranSparseSeparate(ProjectedTransE):
    """E = ‖M_rh h + r − M_rt t‖, with each matrix as sparse as its side has few entities (Ji et al., 2016)."""

    @property
    def relation_parts(self) -> list[int]:
        return [self.dim, self.dim**2, self.dim**2]

    def query(self, head: Tensor, relation: Tensor) -> Tensor:
        r, matrix, _ = self.split(relation)
        return _sparsely_projected(head, matrix) + r

    def candidate(self, tail: Tensor, relation: Tensor) -> Tensor:
        return _sparsely_projected(tail, self.split(relation)[2])

    def initialise(self, relation: Tensor, entities: Tensor, pairs: Tensor, share: Tensor) -> None:
        for matrix, density in zip(self.split(relation)[1:], share[::2], strict=True):
            _thin(matrix, self.dim, density)


def _thin(matrix: Tensor, dim: int, density: Tensor) -> None:
    kept = torch.rand_like(matrix) < density
    kept[:: dim + 1] = True
    matrix.mul_(kept)


def _sparsely_projected(vectors: Tensor, offset: Tensor) -> Tensor:
    """A zero gets no gradient, so it stays one, and the pattern needs no place of its own."""
    return projected(vectors, offset * offset.detach().sign().abs_())
