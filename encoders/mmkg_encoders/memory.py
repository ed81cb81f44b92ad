"""Room for a matrix that need not stay in memory."""

import math
import tempfile

import numpy as np
import torch
from torch import Tensor

_LARGE = 1 << 24  # numbers


def spacious(*shape: int) -> Tensor:
    """Zeros. A large matrix lies in a temporary file, whose pages the system may drop and read again."""
    if math.prod(shape) < _LARGE:
        return torch.zeros(shape)
    with tempfile.TemporaryFile() as file:
        while (lacking := 4 * math.prod(shape) - file.tell()) > 0:  # a full disk is an error here, and a crash later
            file.write(bytes(min(lacking, _LARGE)))
        return torch.from_numpy(np.memmap(file, np.float32, "r+", shape=shape))
