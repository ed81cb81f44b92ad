"""Time and peak memory of every command, and the time of every warm Python call and HTTP route, on one graph."""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
import psutil
from tools import MMKG, measured, timed

import mmkg
from mmkg.text import table

CLIENTS = 16


def scorable(model: mmkg.Model) -> pd.DataFrame:
    test = model.triples("test")
    return test[test[["head", "tail"]].isin(model.entities).all(axis=1)][:1000]


def commands(graph: str, model: Path, scratch: Path, skipped: list[str]) -> Iterator[dict[str, Any]]:
    """Each in a new process."""
    test = scorable(mmkg.load(model, device="cpu"))
    head, relation, tail = test.iloc[0]
    (new := scratch / "new").mkdir()
    test.to_csv(claims := scratch / "claims.csv", index=False)
    test.assign(tail="?").to_csv(queries := scratch / "queries.csv", index=False)
    test.assign(score=range(len(test))).to_csv(scores := scratch / "scores.csv", index=False)
    test.assign(head="new " + test["head"])[:20].to_csv(new / "triples.csv", index=False)
    ask = ("predict", model, "--head", head, "--relation", relation)
    lines = {
        "--help": ("--help",),
        "inspect": ("inspect", graph),
        "convert": ("convert", graph, "--out", scratch / "converted"),
        "evaluate": ("evaluate", model, graph),
        "predict": ask,
        "predict --explain": (*ask, "--explain"),
        "predict --queries": ("predict", model, "--queries", queries),
        "check": ("check", model, claims),
        "similar": ("similar", model, tail),
        "embed": ("embed", model, new, "--out", scratch / "new.npz"),
        "add": ("add", model, new, "--out", scratch / "grown"),
        "types": ("types", scratch / "grown", graph),
        "rules": ("rules", model),
        "extract": ("extract", model, graph, "--scores", scores),
        "export": ("export", model, "--out", scratch / "vectors.npz"),
        "report": ("report", model, graph, "--out", scratch / "report.html"),
    }
    yield {"command": "import torch", **measured([sys.executable, "-c", "import torch"])}
    for name, line in lines.items():
        if name not in skipped:
            print(row := {"command": name, **measured([*MMKG, *line])}, file=sys.stderr)
            yield row
    if (report := scratch / "report.html").exists():
        print(f"The report has {report.stat().st_size / 1e6:.1f} MB.")


def calls(folder: Path, soak: float) -> Iterator[dict[str, Any]]:
    model = mmkg.load(folder, device="cpu")
    head, relation, tail = scorable(model).iloc[0]
    link = ["new", relation, tail]
    posts = {
        "predict": (model.predict, {"head": head, "relation": relation}),
        "similar": (model.similar, {"entity": head}),
        "check": (model.check, {"triples": [[head, relation, tail]]}),
        "types": (lambda **given: model.with_type_classifier().predict_types(**given), {"entities": [head]}),
    }
    routes = {name: (partial(call, **body), f"/{name}", body) for name, (call, body) in posts.items()}
    routes["embed"] = partial(model.embed, links=[link]), "/embed", {"entities": {"new": {"links": [link]}}}
    routes["search"] = partial(model.search, head, top=8), f"/search?q={quote(head)}", None
    routes["entity"] = partial(model.describe, head), f"/entity?label={quote(head)}", None
    vectors = model._embeddings.views["structure"].vectors
    rows = vectors.numpy()
    for name, work in {"reading the vectors": vectors.sum, "numpy's product with them": lambda: rows @ rows[0]}.items():
        yield {"call": name, "python ms": 1000 * timed(work, 20), "http ms": None}
    with subprocess.Popen(
        [*MMKG, "serve", folder, "--port", "0", "--device", "cpu"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = int(next(found[1] for line in server.stderr if (found := re.search(r":(\d+)/", line))))
            for name, (call, *request) in routes.items():
                connection = http.client.HTTPConnection("127.0.0.1", port)
                repeats = 100 if name in posts else 3
                works = {"python ms": call, "http ms": partial(send, connection, *request)}
                yield {"call": name} | {key: 1000 * timed(work, repeats) for key, work in works.items()}
            if soak:
                crowd(port, [routes[name][1:] for name in posts], psutil.Process(server.pid), soak)
        finally:
            server.terminate()


def send(connection: http.client.HTTPConnection, path: str, body: Any) -> None:
    if connection.sock is None:
        connection.connect()
    content = body and json.dumps(body).encode()
    connection.request("POST" if body else "GET", path, content, {"Content-Type": "application/json"})
    text = (answer := connection.getresponse()).read()
    if answer.status != 200:
        raise RuntimeError(f"{path}: {answer.status} {text!r}")


def crowd(port: int, requests: list[Any], server: psutil.Process, seconds: float) -> None:
    """Any error ends the benchmark."""
    end = time.monotonic() + seconds

    def client(count: int = 0) -> int:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        while time.monotonic() < end:
            send(connection, *requests[(count := count + 1) % len(requests)])
        return count

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients, sizes = [pool.submit(client) for _ in range(CLIENTS)], []
        for _ in range(6):
            time.sleep(seconds / 6)
            sizes.append(round(server.memory_info().rss / 1e6))
    print(
        f"{CLIENTS} clients: {sum(one.result() for one in clients):,} answers in {seconds:g} s; MB on the way: {sizes}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark interfaces", description=__doc__)
    parser.add_argument("graph", help="a folder with types, or demo. Further options go to train.")
    parser.add_argument("--model", type=Path, help="take this model of the graph, and train none")
    parser.add_argument("--soak", type=float, default=0, help=f"seconds for which {CLIENTS} clients ask at once")
    parser.add_argument("--skip", nargs="*", default=[], help="commands to leave out")
    given, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = given.model or Path(scratch, "model")
        if not given.model:
            run = measured([*MMKG, "train", given.graph, "--out", model, *options])
            record = json.loads((model / "model.json").read_bytes())["record"]
            print(f"train: {run}, steps {record['seconds']:.1f} s, valid MRR {record['views'][-1]['valid_mrr']:.3f}")
        print(table(list(commands(given.graph, model, Path(scratch), given.skip))), flush=True)
        print(table(list(calls(model, given.soak))))


if __name__ == "__main__":
    main()
