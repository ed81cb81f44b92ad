"""Matrix products on the fastest route that the processor has."""

import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# torch's own float32 product goes to MKL, which leaves AVX-512 unused on AMD processors.
# Without AVX-512 the two are level, and a batch is faster in one call to MKL.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_WORTH_A_CALL = 1 << 21  # multiplications; smaller products are faster as one batch
_WORTH_A_COPY = 1 << 25  # numbers; a larger table is read where it is
_USUAL_ROWS = 256


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """[..., n, width] and [..., m, width], with the same leading dimensions, to [..., n, m]."""
    return _InnerProducts.apply(left.contiguous(), right.contiguous())  # oneDNN crawls on rows with gaps


def products_with(right: Tensor) -> Callable[[Tensor], Tensor]:
    """For many `left` [n, width], with no gradient. `right` [m, width] is laid out for the processor only once."""
    if not _suits_onednn(right):
        return lambda left: left @ right.T
    if right.numel() > _WORTH_A_COPY:
        return lambda left: _multiply(left.contiguous(), right)
    packed = torch.ops.mkldnn._reorder_linear_weight(right.contiguous(), _USUAL_ROWS)
    return lambda left: torch.ops.mkldnn._linear_pointwise(left.contiguous(), packed, None, "none", [], "")


def _suits_onednn(matrix: Tensor) -> bool:
    return _HAS_ONEDNN and matrix.is_cpu and matrix.dtype == torch.float32


class _InnerProducts(torch.autograd.Function):
    """Autograd's own gradient for `right` is transposed in memory, which slows down all that follows."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _multiply(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        (left, right), gradient = ctx.saved_tensors, gradient.contiguous()
        return _multiply(gradient, right.mT), _multiply(gradient.mT, left.mT) if ctx.needs_input_grad[1] else None


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    is_large = left.shape[-2:].numel() * right.shape[-2] >= _WORTH_A_CALL
    if not (_suits_onednn(left) and is_large and (_HAS_AVX512 or left.dim() == 2)):
        return left @ right.mT
    if left.dim() > 2:
        return torch.stack(list(map(_multiply, left, right, strict=True)))
    return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
