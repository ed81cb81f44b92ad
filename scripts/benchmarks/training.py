"""Training against what the machine can do: the matrix-product rate, a busy neighbour, two ranks, and BigGraph."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tools import MMKG, PEERS, measured, peers_python, timed

import mmkg
from mmkg.scoring.products import inner_products
from mmkg_encoders.precision import fast_dtype

TWO_RANKS = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1")
TWO_RANKS += ("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "-m", "mmkg")
_PCRA = """
import sys, mmkg
from mmkg.paths.walks import Links, between, directed
graph = mmkg.Graph.read(sys.argv[1])
links = Links.of(graph.train, len(graph.entities))
kept = [part for way in (False, True) for part in between(links, directed(graph.train, way), 2, 0.01)]
"""


class Runs:
    def __init__(self, graph: Path, epochs: float, scratch: Path, peers: Path | None) -> None:
        self.graph, self.epochs, self.scratch, self.peers = graph, epochs, scratch, peers

    def train(self, *options: Any, program: tuple[str, ...] = MMKG) -> mmkg.Model:
        fixed = ("--views", "structure", "--device", "cpu", "--epochs", self.epochs, "--out", self.scratch / "model")
        measured([*program, "train", self.graph, *fixed, *options])
        return mmkg.load(self.scratch / "model", device="cpu")

    def rate(self) -> str:
        """Only the three products behind the entities' scores count as the step's work."""
        model, found = self.train(), []
        work = 3 * 2 * 2 * model.options.negatives * model.options.dim * model.record["triples"]["train"] * self.epochs
        rate = work / model.record["seconds"]
        for kind in dict.fromkeys([torch.float32, fast_dtype(torch.device("cpu"))]):
            square = torch.randn(2048, 2048).to(kind)
            seconds = min(timed(partial(route, square, square), 15) for route in (inner_products, torch.matmul))
            peak = 2 * len(square) ** 3 / seconds
            found.append(f"{rate / peak:.0%} of {peak / 1e9:.0f} in {kind}")
        return f"{rate / 1e9:.0f} GFLOP/s: {', '.join(found)}"

    def busy(self) -> str:
        quiet = self.train().record["seconds"]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                beside = self.train().record["seconds"]
            finally:
                neighbour.kill()
        return f"{quiet:.1f} s quiet, {beside:.1f} s beside a busy process: {beside / quiet:.2f} times"

    def ranks(self) -> str:
        found = []
        for program in (MMKG, TWO_RANKS):
            model = self.train("--threads", 1, program=program)
            found.append((model.record["seconds"], model.evaluate(self.graph, only="entity")["entity"]["mrr"]))
        (one, one_mrr), (two, two_mrr) = found
        return f"one: {one:.1f} s, MRR {one_mrr:.4f}; two: {two:.1f} s, MRR {two_mrr:.4f}; {one / two:.2f} times"

    def pcra(self) -> str:
        """A whole process, which reads the graph and finds the paths of every training triple in both directions."""
        return f"two steps: {measured([sys.executable, '-c', _PCRA, self.graph])}"

    def biggraph(self) -> str:
        """Both have 200 real numbers and 500 negatives a side. BigGraph takes one epoch."""
        threads, out = torch.get_num_threads(), self.scratch / "run.npz"
        model = self.train("--dim", 200, "--negatives", 500, "--relation-loss", 0, "--threads", threads)
        options = ("--epochs", 1, "--seed", 0, "--threads", threads, "--out", out)
        measured([peers_python(self.peers), PEERS / "run_biggraph.py", self.graph, *options])
        edges = model.record["triples"]["train"]
        own, other = edges * self.epochs / model.record["seconds"], edges / float(np.load(out)["seconds"])
        return f"{own:,.0f} edges a second, BigGraph {other:,.0f}: {own / other:.1f} times"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark training", description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("measures", nargs="+", choices=("rate", "busy", "ranks", "pcra", "biggraph"))
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--peers", type=Path, help="the peers' environment; made if absent")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(given.graph, given.epochs, Path(scratch), given.peers)
        for name in given.measures:
            print(f"{name}: {getattr(runs, name)()}", flush=True)


if __name__ == "__main__":
    main()
