"""Several processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import mmkg
from mmkg.training.trainer import Trainer

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
TORCHRUN += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
SHARDS = """
import torch
from mmkg.training.adagrad import Regulariser
from mmkg.training.table import Rows, Table
from mmkg.training.team import gathered

torch.manual_seed(0)
start, rule = torch.randn(101, 6), Regulariser(n3=0.1)
with gathered("cpu") as team:
    shared, whole = Table.of(start, rule, team), Table.of(start, rule)
    assert shared._weights.numel() <= 0.51 * whole._weights.numel()
    for _ in range(3):
        true, false, gradients = torch.randint(101, (2, 40)), torch.randint(101, (2, 9)), torch.randn(2, 49, 6)
        own = Rows([true[team.rank], false[team.rank]])
        torch.testing.assert_close(shared.gather(own), whole.learned[own.flat], atol=1e-4, rtol=0)
        shared.update(own, gradients[team.rank], 0.1)
        both = torch.cat([gradients[:, :40].flatten(0, 1), gradients[:, 40:].flatten(0, 1)])
        whole.update(Rows([true, false]), both, 0.1)
    torch.testing.assert_close(shared.state, whole.state, atol=1e-4, rtol=1e-4)
    print("equal")
"""


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for name in psutil.net_if_addrs() if name.startswith("lo")))


def train(graph_folder, out, *more):
    small = ["--dim", "16", "--hidden", "16", "--text-encoder", "cbow", "--device", "cpu", "--threads", "1"]
    return [*TORCHRUN, "-m", "mmkg", "train", graph_folder, "--out", out, *small, *more]


def test_a_sharded_table_steps_as_a_whole_one(tmp_path):
    (tmp_path / "shards.py").write_text(SHARDS)
    done = subprocess.run([*TORCHRUN, tmp_path / "shards.py"], capture_output=True, text=True, timeout=200)
    assert done.stdout.count("equal") == 2, done.stderr


def test_two_ranks_train_an_ordinary_model_with_its_encoders(graph_folder, graph, fit, tmp_path):
    options = [
        "--epochs",
        "15",
        "--fusion-epochs",
        "15",
        "--hold-out-entities",
        "0.1",
        "--fusion",
        "residual",
        "--json",
    ]
    done = subprocess.run(
        train(graph_folder, tmp_path / "model", *options), capture_output=True, text=True, timeout=300
    )
    assert json.loads(done.stdout)["seconds"] > 0, done.stderr
    assert done.stderr.count("Saved") == 1 and "leaked" not in done.stderr
    found = mmkg.load(tmp_path / "model").evaluate(graph)["by_zero_shot"]
    wanted = fit(graph, hold_out_entities=0.1, fusion="residual").evaluate(graph)["by_zero_shot"]
    assert all(found[group]["mrr"] > 0.7 * wanted[group]["mrr"] for group in ("e-e", "d-e"))


def test_a_dead_rank_ends_the_job_and_one_rank_goes_on(graph_folder, graph, tmp_path, monkeypatch):
    options = ["--views", "structure", "--epochs", "150", "--checkpoint-seconds", "0"]
    with subprocess.Popen(train(graph_folder, tmp_path / "model", *options), stderr=subprocess.PIPE, text=True) as job:
        while not (tmp_path / ".model.mmkg/checkpoint/0.safetensors").exists():
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.02)
        ranks = {child.environ().get("RANK"): child.pid for child in psutil.Process(job.pid).children()}
        os.kill(ranks["1"], signal.SIGKILL)
        assert "Another rank has died" in job.communicate(timeout=100)[1]
    assert job.returncode
    firsts, run = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda self, steps: firsts.append(steps.start) or run(self, steps))
    model = mmkg.train(graph_folder, out=tmp_path / "model", resume=True)
    assert firsts[0] > 0
    assert model.evaluate(graph)["entity"]["mrr"] > 0.3
