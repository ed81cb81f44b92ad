"""Runs mmkg or a peer from scratch in a process of its own, and ranks the result with one evaluator."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

import mmkg
from mmkg.evaluation.ranking import Ranker
from mmkg.model.predictor import Predictor
from mmkg.scoring.bilinear import ComplEx
from mmkg.scoring.translation import TransE

PEERS = Path(__file__).parent / "peers"
MMKG = (sys.executable, "-m", "mmkg")
_WATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
"""


@dataclass(frozen=True)
class Tool:
    name: str
    command: tuple[str | Path, ...]
    lengths: tuple[float, ...]
    """The epochs to try, shortest first."""
    is_peer: bool = True


class Run(NamedTuple):
    seconds: float
    wall_seconds: float
    mrr: float


def timed(work: Callable[[], object], repeats: int = 3) -> float:
    """The median, after one call that compiles."""

    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return median([once() for _ in range(1 + repeats)][1:])


def measured(command: Sequence[Any]) -> dict[str, float]:
    """The wall time and the peak memory of a process. A small one starts it, as a child inherits the peak."""
    done = subprocess.run([sys.executable, "-S", "-c", _WATCH, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return dict(zip(("seconds", "GB"), map(float, done.stdout.split()), strict=True))


def with_test_of(other: mmkg.Graph, folder: Path, **given: Any) -> mmkg.Graph:
    """The graph in the folder. As valid ones, the other's test triples only join its filter."""
    graph = mmkg.Graph.read(folder)
    valid = pd.concat([graph.labelled(graph.valid), other.labelled(other.test)])
    return mmkg.Graph.read(folder, valid=valid, **given)


def own_tools(device: str) -> list[Tool]:
    # The small sizes suit a first rough model. They were chosen on valid.
    train = (*MMKG, "train", "--views", "structure", "--device", device)
    small = (*train, "--dim", "64", "--negatives", "128", "--batch-size", "1024", "--relation-loss", "0")
    if device != "cpu":  # a GPU waits for launches, not for products
        small = (*train, "--dim", "256", "--batch-size", "16384", "--relation-loss", "0")
    lengths = (0.25, 0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.25, 1.5, 2, 3, 5, 8)
    return [
        Tool("mmkg ComplEx", small, lengths, is_peer=False),
        Tool("mmkg TransE", (*small, "--scorer", "transe"), lengths, is_peer=False),
    ]


def peer_tools(python: Path, fast_transx: Path | None, device: str) -> list[Tool]:
    if device != "cpu":
        return [Tool("PyKEEN TransE", (python, PEERS / "run_pykeen.py", "--device", device), (4, 6, 9, 12, 18))]
    tools = [
        Tool("BigGraph ComplEx", (python, PEERS / "run_biggraph.py"), (1, 2, 3, 4, 6, 9)),
        Tool("PyKEEN TransE", (python, PEERS / "run_pykeen.py"), (3, 4, 5, 6, 7, 9, 12, 18)),
    ]
    if fast_transx:
        command = (python, PEERS / "run_fast_transx.py", "--binary", fast_transx.resolve())
        tools.append(Tool("Fast-TransX TransE", command, (100, 200, 300, 400, 500, 600)))
    return tools


def peers_python(folder: Path | None) -> Path:
    """The peers' own environment, made on first use; or an interpreter that has them."""
    if folder and folder.is_file():
        return folder
    folder = folder.absolute() if folder else Path(__file__).parents[2] / ".venv-peers"
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = [python, "-m", "pip", "install", "--quiet", "--requirement", PEERS / "requirements.txt"]
    subprocess.run(install, check=True, stdout=sys.stderr)
    return python


class Bench:
    def __init__(self, folder: Path, threads: int, scratch: Path) -> None:
        self._folder, self._threads, self._scratch = folder, threads, scratch
        self.graph = mmkg.Graph.read(folder)

    def run(self, tool: Tool, epochs: float, seed: int) -> Run:
        out, wall = self.launch(tool, epochs, seed)
        if tool.is_peer:
            result = np.load(out)
            return Run(float(result["seconds"]), wall, self.test_mrr(self.predictor(result)))
        model = mmkg.load(out, device="cpu")
        return Run(model.record["seconds"], wall, model.evaluate(self.graph, only="entity")["entity"]["mrr"])

    def launch(self, tool: Tool, epochs: float, seed: int, *more: str) -> tuple[Path, float]:
        """Where the result is, and the wall time of the whole process."""
        out = self._scratch / ("run.npz" if tool.is_peer else "model")
        settings = {"--epochs": epochs, "--seed": seed, "--threads": self._threads, "--out": out}
        command = [*tool.command, self._folder, *(str(part) for pair in settings.items() for part in pair), *more]
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{tool.name} failed:\n{done.stderr}")
        return out, time.perf_counter() - started

    def predictor(self, result: Any) -> Predictor:
        """A peer's weights in the graph's order. Like the peer, it leaves no entity out of its own answers."""
        entities, relations = result["entities"].argsort(), result["relations"].argsort()
        vectors = torch.tensor(result["entity_vectors"][entities])
        both = torch.tensor(np.concatenate([result[f"{side}_relations"][relations] for side in ("tail", "head")]))
        name, dim = str(result["scorer"]), vectors.shape[1]
        scorer = ComplEx(dim) if name == "complex" else TransE(dim, norm=int(name[-1]))
        every = torch.ones(len(relations), dtype=torch.bool)
        return Predictor(scorer, vectors, torch.ones(len(vectors), dtype=torch.bool), both, every, ~every)

    def test_mrr(self, predictor: Predictor) -> float:
        graph = self.graph
        known = torch.from_numpy(np.concatenate([graph.train, graph.valid, graph.test]))
        return Ranker(torch.from_numpy(graph.test), known).mrr(predictor)
