"""Nothing is lost: checkpoints, signals, kills and second writers."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mmkg
from mmkg.model.folder import Workshop
from mmkg.training import checkpoints
from mmkg.training.trainer import Trainer

SHORT = {"epochs": 6, "fusion_epochs": 2, "checkpoint_seconds": 0}


class CrashError(Exception):
    pass


@pytest.fixture
def windows(monkeypatch):
    """The windows of steps that have run. An action that is put in `at` happens before the window of that number."""

    class Windows(list):
        def __init__(self):
            self.at = {}

    seen, run = Windows(), Trainer.run

    def counted(trainer, steps):
        seen.at.pop(len(seen), lambda: None)()
        seen.append(steps)
        return run(trainer, steps)

    monkeypatch.setattr(Trainer, "run", counted)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    yield seen
    signal.signal(signal.SIGINT, inherited)


def crash():
    raise CrashError


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("options", [{}, {"scorer": "transparse-share"}, {"scorer": "lfm", "fusion": "joint"}], ids=str)
def test_a_resumed_run_skips_what_was_done_and_ends_as_an_unbroken_one(fit, graph, tmp_path, windows, options):
    fit(graph, out=tmp_path / "whole", **SHORT, **options)
    total = len(windows)
    for stop in (2, total // 2, total - 1):
        windows.clear()
        windows.at[stop] = crash
        with pytest.raises(CrashError):
            fit(graph, out=tmp_path / str(stop), **SHORT, **options)
        mmkg.train(graph, out=tmp_path / str(stop), resume=True)
        assert len(windows) == total
        assert weights(tmp_path / str(stop)) == weights(tmp_path / "whole")
    assert not list(tmp_path.glob(".*"))


def test_resuming_refuses_other_data_and_other_options(fit, graph, triples, side, tmp_path, windows):
    windows.at[2] = crash
    with pytest.raises(CrashError):
        fit(graph, out=tmp_path / "model", **SHORT)
    reworded = side | {"descriptions": side["descriptions"] | {"red1": "a blue creature"}}
    for other in (mmkg.Graph(triples[1:], **side), mmkg.Graph(triples, **reworded)):
        with pytest.raises(mmkg.InputError, match="data has changed"):
            mmkg.train(other, out=tmp_path / "model", resume=True)
    with pytest.raises(mmkg.InputError, match="another dim"):
        mmkg.train(graph, out=tmp_path / "model", resume=True, dim=8)
    fresh = fit(graph, **SHORT, dim=8)
    np.testing.assert_array_equal(fit(graph, out=tmp_path / "model", **SHORT, dim=8).vectors(), fresh.vectors())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("options", "stop"), [({}, 2), ({}, 8), ({"scorer": "transr"}, 2)], ids=str)
def test_a_signal_leaves_a_usable_model_and_the_same_call_goes_on(fit, graph, tmp_path, windows, number, options, stop):
    options, before = SHORT | options | {"checkpoint_seconds": 60}, signal.getsignal(number)
    windows.at[stop] = lambda: signal.raise_signal(number)
    with pytest.raises(mmkg.Interrupted) as stopped:
        fit(graph, out=tmp_path / "model", **options)
    partial = mmkg.load(tmp_path / "model")
    np.testing.assert_array_equal(partial.vectors(), stopped.value.model.vectors())
    assert partial.record["interrupted"] and partial.evaluate(graph)["entity"]["mrr"] > 0.14  # chance is .07
    assert signal.getsignal(number) == before
    resumed, count = fit(graph, out=tmp_path / "model", **options), len(windows)
    np.testing.assert_array_equal(resumed.vectors(), fit(graph, **options).vectors())
    assert 2 * count - len(windows) <= 3  # only a first stage that was over in no time is repeated


def test_an_interrupted_run_leaves_a_finished_model_alone(fit, graph, tmp_path, windows):
    fit(graph, out=tmp_path / "model", views="structure", epochs=1)
    before = weights(tmp_path / "model")
    windows.at[len(windows) + 1] = lambda: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fit(graph, out=tmp_path / "model")
    assert weights(tmp_path / "model") == before
    assert mmkg.load(tmp_path / "model-interrupted").record["interrupted"]


def test_the_model_is_saved_before_it_is_measured(fit, graph, tmp_path, monkeypatch):
    monkeypatch.setattr("mmkg.training.run._row", lambda *_: crash())
    with pytest.raises(CrashError):
        fit(graph, out=tmp_path / "model", views="structure")
    assert mmkg.load(tmp_path / "model").evaluate(graph)["entity"]["mrr"] > 0.2


def test_a_disk_with_no_room_for_checkpoints_costs_only_those(fit, graph, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(checkpoints, "save_file", full_disk)
    model = fit(graph, out=tmp_path / "model", views="structure", **SHORT)
    np.testing.assert_array_equal(mmkg.load(tmp_path / "model").vectors(), model.vectors())


def test_a_second_writer_is_refused_before_it_trains(fit, graph, tmp_path, windows):
    with Workshop(tmp_path / "model"), pytest.raises(mmkg.InputError, match="Another process"):
        fit(graph, out=tmp_path / "model")
    assert not windows


def test_a_writer_that_died_between_its_two_renames(model, tmp_path):
    workshop = tmp_path / ".model.mmkg"
    for name in ("old", "new"):
        model.save(workshop / name)
    (workshop / "old" / "notes.txt").write_text("mine")
    np.testing.assert_array_equal(mmkg.load(tmp_path / "model").vectors(), model.vectors())
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"
    assert not workshop.exists()


def test_real_kills():
    script = Path(__file__).parents[2] / "scripts" / "benchmarks" / "kills.py"
    assert "2 recoveries" in subprocess.check_output([sys.executable, script, "2"], text=True)


def test_the_seed_decides_in_another_process_and_with_rows_in_another_order(graph_folder, tmp_path):
    (tmp_path / "reversed").mkdir()
    for file in graph_folder.iterdir():
        content = file.read_bytes()
        (tmp_path / "reversed" / file.name).write_bytes(
            b"".join(content.splitlines(keepends=True)[::-1]) if file.suffix == ".tsv" else content
        )
    for number, folder in enumerate((graph_folder, tmp_path / "reversed")):
        options = f"--out {number} --text-encoder cbow --dim 8 --epochs 2 --fusion-epochs 2 --threads 2 --device cpu"
        command, hashing = [sys.executable, "-m", "mmkg", "train", folder, *options.split()], str(number + 1)
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": hashing}, check=True)
    assert weights(tmp_path / "0") == weights(tmp_path / "1")


def test_a_run_that_cannot_fit_is_refused_before_it_allocates(fit, graph):
    with pytest.raises(mmkg.InputError, match=r"would need about .* GB"):
        fit(graph, scorer="transr", dim=10**6)
