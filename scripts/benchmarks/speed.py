"""mmkg and its peers on the same threads and data: training time to each MRR, and time to rank the test set."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from tools import Bench, Run, Tool, own_tools, peer_tools, peers_python, timed

from mmkg.runtime import threads
from mmkg.scoring.bilinear import ComplEx
from mmkg.scoring.products import inner_products
from mmkg.scoring.translation import TransE
from mmkg.text import table

SEEDS = (0, 1, 2)
NEAR = 0.005  # a length whose first seed falls shorter than this of the target gets no more seeds


def race(bench: Bench, tools: list[Tool], targets: list[float]) -> Iterator[dict[str, Any]]:
    """For each target and tool, the shortest whole run whose median test MRR reaches it."""

    @cache
    def run(tool: Tool, epochs: float, seed: int) -> Run:
        result = bench.run(tool, epochs, seed)
        print(f"{tool.name}, {epochs} epochs, seed {seed}: {result}", file=sys.stderr)
        return result

    def shortest(tool: Tool, target: float) -> dict[str, Any]:
        """Or else the longest, whose time is then a lower bound."""
        for epochs in tool.lengths:
            if epochs == tool.lengths[-1] or run(tool, epochs, SEEDS[0]).mrr > target - NEAR:
                middle = Run(*map(median, zip(*(run(tool, epochs, seed) for seed in SEEDS), strict=True)))
                if middle.mrr >= target:
                    break
        return {"epochs": f"{epochs:g}", **middle._asdict(), "reached": middle.mrr >= target}

    for target in targets:
        rows = {tool: shortest(tool, target) for tool in tools}
        fastest = min(row["seconds"] for tool, row in rows.items() if tool.is_peer)
        for tool, row in rows.items():
            ratio = fastest / row["seconds"] if row["reached"] else None
            yield {"target": target, "tool": tool.name, **row, "speed / fastest peer": ratio}


def ranking(bench: Bench, pykeen: Tool) -> Iterator[dict[str, Any]]:
    """L1 on PyKEEN's own weights. Dot and L2, whose time no weights change, as a share of the matrix-product rate."""
    result = np.load(bench.launch(pykeen, 1, 0, "--rank")[0])
    l1, peer_seconds = bench.predictor(result), float(result["ranking_seconds"])
    seconds = timed(partial(bench.test_mrr, l1))
    yield {"ranking": "PyKEEN, L1 at 100", "seconds": peer_seconds, "result": f"MRR {result['test_mrr']:.4f}"}
    outcome = f"MRR {bench.test_mrr(l1):.4f}, {peer_seconds / seconds:.0f} times as fast"
    yield {"ranking": "mmkg, L1 at 100", "seconds": seconds, "result": outcome}

    square = torch.randn(2048, 2048)
    peak = 2 * len(square) ** 3 / timed(lambda: inner_products(square, square), repeats=15)
    for name, scorer in (("dot", ComplEx(200)), ("L2", TransE(200))):
        entities, relations = (torch.randn(len(rows), scorer.dim) for rows in (l1.entities, l1.relations))
        seconds = timed(partial(bench.test_mrr, replace(l1, scorer=scorer, entities=entities, relations=relations)))
        rate = 2 * 2 * len(bench.graph.test) * entities.numel() / seconds
        outcome = f"{rate / peak:.0%} of {peak / 1e9:.0f} GFLOP/s in float32"
        yield {"ranking": f"mmkg, {name} at {scorer.dim}", "seconds": seconds, "result": outcome}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("graph", type=Path, help="a folder with train.tsv, valid.tsv and test.tsv")
    parser.add_argument("--mrr", type=float, nargs="*", default=[0.2, 0.245], help="targets; none to time only ranking")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", default="cpu", help="on any other, only PyKEEN runs beside mmkg, and nothing ranks")
    parser.add_argument("--fast-transx", type=Path, help="the path of its transE program")
    parser.add_argument("--peers", type=Path, help="the peers' environment; made if absent")
    given = parser.parse_args()
    peers = peer_tools(peers_python(given.peers), given.fast_transx, given.device)
    with tempfile.TemporaryDirectory() as scratch, threads(given.threads):
        bench = Bench(given.graph, given.threads, Path(scratch))
        print(table(list(race(bench, own_tools(given.device) + peers, given.mrr))), end="\n\n", flush=True)
        if given.device == "cpu":
            print(table(list(ranking(bench, next(tool for tool in peers if tool.name.startswith("PyKEEN"))))))


if __name__ == "__main__":
    main()
