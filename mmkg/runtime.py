"""Where the work runs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mmkg_datasets.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from malloc.h


def find_device(name: str) -> torch.device:
    gpus = [] if name == "cpu" else [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name in ("auto", "cuda") and gpus:
        return torch.device("cuda", torch.cuda.current_device())
    choices = [*gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]
    if name not in ("auto", *choices):
        raise InputError(f"There is no device {name!r} here. Choose from {', '.join(['auto', *choices])}.")
    return torch.device(choices[0] if name == "auto" else name)


@contextmanager
def threads(count: int = 0) -> Iterator[None]:
    """Give torch and the kernels the same number of threads: `count`, or else as many as torch has."""
    import numba

    before = torch.get_num_threads()
    numba.set_num_threads(min(count or before, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(count or before)  # second, as numba's first call resets OpenMP
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def reused_memory() -> Iterator[None]:
    """Keep freed memory for the next step. glibc would hand it back, and every page would fault again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    try:
        yield
    finally:
        # Setting anything ends glibc's own adjustment, so these are the values at which that would have arrived.
        for setting, value in ((_M_MMAP_MAX, 1 << 16), (_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
