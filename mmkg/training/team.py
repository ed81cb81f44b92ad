"""The processes of one run, on `torch.distributed`. A single process is a team of one, in which nothing is sent."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from mmkg.evaluation.ranking import Ranker
from mmkg.model.predictor import Predictor
from mmkg.runtime import find_device

log = logging.getLogger("mmkg")


@dataclass(frozen=True)
class Team:
    """Every rank must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, numbers: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            _together(distributed.all_reduce, numbers)
        return numbers

    def exchange(self, rows: Tensor, sent: Sequence[int], received: Sequence[int]) -> Tensor:
        """The rows go to the ranks in turn, so many to each; those that come back are in the same order."""
        arrived = rows.new_empty(sum(received), *rows.shape[1:])
        _together(distributed.all_to_all_single, arrived, rows.contiguous(), list(received), list(sent))
        return arrived


ALONE = Team()


def _together(collective: Callable[..., Any], *arguments: Any) -> None:
    try:
        collective(*arguments)
    except RuntimeError as error:
        # Said at once, since torchrun is about to end this process too.
        log.error("Another rank has died or cannot be reached. The same command goes on from the last checkpoint.")
        raise ConnectionError("Training stopped for want of a rank.") from error


@contextmanager
def gathered(device_name: str) -> Iterator[Team]:
    """The team that torchrun started, if it did. Only its leader reports progress."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield ALONE
        return
    if device_name in ("auto", "cuda") and torch.cuda.device_count():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    if is_ours := not distributed.is_initialized():
        distributed.init_process_group("nccl" if find_device(device_name).type == "cuda" else "gloo")
    team, level = Team(distributed.get_rank(), distributed.get_world_size()), log.level
    log.setLevel(level if team.leads else logging.ERROR)
    try:
        yield team
    finally:
        log.setLevel(level)
        if is_ours:
            distributed.destroy_process_group()


class SharedRanker(Ranker):
    """Each rank takes a part of the triples. All then hold the same figures, and so make the same choices."""

    def __init__(self, team: Team, triples: Tensor, known: Tensor, candidates: Tensor) -> None:
        super().__init__(triples, known, candidates=candidates)
        self._team = team

    def reciprocal_ranks(self, predictor: Predictor) -> Tensor:
        own, found = slice(self._team.rank, None, self._team.size), predictor.entities.new_zeros(len(self.triples))
        found[own] = Ranker.reciprocal_ranks(self.only(own), predictor)
        return self._team.sum(found)
