import json
import subprocess
import sys

import numpy as np
import pytest

import mmkg
from mmkg.cli import main

METRICS = {"mrr", "mr", "hits@1", "hits@3", "hits@10"}
SHORT = ("--epochs", 1, "--fusion-epochs", 1, "--device", "cpu")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in this process and returns its stdout, or its message if it is meant to fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["mmkg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, code = capsys.readouterr().out, stop.value.code
        assert bool(code) == fails, code
        assert not (fails and out)
        return code if fails else json.loads(out) if "--json" in arguments else out

    return run


def test_inspect(run, graph_folder, triples):
    wanted = {"entities": 72, "relations": 3, "triples": len(triples), "descriptions": 64, "images": 0}
    assert run("inspect", graph_folder, "--json").items() >= wanted.items()
    assert str(len(triples)) in run("inspect", graph_folder)


def test_train_takes_typed_options_a_file_and_a_recipe(run, graph_folder, tmp_path):
    (tmp_path / "run.toml").write_text("dim = 8\nnorm = 1\n")
    typed = ("--dim", 4, "--exclude-relation", "feeds", "--alpha", "1,2,3,4", "--recipe", "dkrl-cbow")
    result = run("train", graph_folder, "--out", "model", "--config", "run.toml", *typed, *SHORT, "--json")
    assert 0 < result["seconds"] < result["total_seconds"]
    model = mmkg.load("model")
    options = model.options
    assert (options.dim, options.norm, options.scorer, options.alpha) == (4, 1, "transe", (1, 2, 3, 4))
    assert set(model.triples()["relation"]) == {"near", "lives_in"}


def test_the_demo_shows_predictions(run):
    out = run("train", "demo", "--out", "model", "--views", "structure", "--dim", 8, *SHORT)
    assert "Hidden facts, predicted" in out


def test_evaluate(run, model, model_folder, graph, graph_folder, device):
    command = ("evaluate", model_folder, graph_folder, "--view", "structure", "--device", device.type)
    result = run(*command, "--json")
    assert result["entity"].keys() >= METRICS <= result["relation"].keys()
    assert result["scored"] + result["unscored"] == len(model.triples("test"))
    assert result == model.evaluate(graph, view="structure")
    text = run(*command)
    assert f"{result['entity']['mrr']:.3f}" in text
    assert f"{result['unscored']} not scored" in text


def test_predict(run, model, model_folder):
    command = ("predict", model_folder, "--head", "red1", "--relation", "near", "--top", 3, "--include-known")
    found, wanted = run(*command, "--json"), model.predict("red1", "near", top=3, include_known=True)
    for key in ("head", "relation", "tail", "known"):
        assert [row[key] for row in found] == wanted[key].tolist()
    assert [row["score"] for row in found] == pytest.approx(wanted["score"].tolist(), abs=1e-4)
    lines = run(*command).splitlines()[1:]
    assert [line.split()[2] for line in lines] == wanted["tail"].tolist()


def test_predict_from_files_and_a_description(run, model_folder, tmp_path):
    (tmp_path / "queries.tsv").write_text("red1\tnear\t?\n?\tnear\tred1\n")
    (tmp_path / "only.txt").write_text("cyan1\n")
    found = run("predict", model_folder, "--queries", "queries.tsv", "--candidates", "only.txt", "--json")
    assert [(row["query"], row["head"], row["tail"]) for row in found] == [(0, "red1", "cyan1"), (1, "cyan1", "red1")]
    found = run("predict", model_folder, "--description", "a green creature", "--relation", "near", "--json")
    assert found[0]["tail"].startswith("green")


def test_embed(run, model, model_folder, tmp_path):
    (tmp_path / "descriptions.tsv").write_text("fox\ta red creature\nfrog\ta green creature\n")
    assert run("embed", model_folder, ".", "--out", "new.npz", "--json")["entities"] == 2
    with np.load("new.npz") as saved:
        assert saved["labels"].tolist() == ["fox", "frog"]
        np.testing.assert_allclose(saved["vectors"], model.embed(tmp_path), atol=1e-5)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect nowhere", "nowhere"),
        ("train GRAPH --out GRAPH", "not a model"),
        ("train GRAPH --out model --dim -1", "at least 0"),
        ("train GRAPH --out model --descriptions nowhere.tsv", "nowhere.tsv"),
        ("evaluate GRAPH GRAPH", "not a model"),
        ("evaluate MODEL GRAPH --device tpu", "no device"),
        ("predict MODEL --head gren1 --relation near", "'green1'"),
        ("predict MODEL --queries nowhere.tsv", "nowhere.tsv"),
        ("embed MODEL GRAPH --out new.txt", ".npz"),
        ("embed MODEL . --out features.npz", "another name"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(run, graph_folder, model_folder, tmp_path, command, message):
    paths = {"GRAPH": graph_folder, "MODEL": model_folder}
    error = run(*(paths.get(word, word) for word in command.split()), fails=True)
    assert message in error
    assert "\n" not in error
    assert not list(tmp_path.iterdir())


def test_a_real_process_fails_without_a_traceback(tmp_path):
    done = subprocess.run([sys.executable, "-m", "mmkg", "inspect", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "has no triples" in done.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["inspect", "demo"]], ids=" ".join)
def test_help_and_inspect_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "mmkg", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported


def test_predict_imports_no_network_and_no_compiler(typed_folder):
    ask = ["predict", typed_folder, "--head", "red1", "--relation", "near", "--device", "cpu"]
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "mmkg", *ask], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "near" in done.stdout and "torch" in imported
    assert not imported & {"numba", "sklearn", "torch._dynamo", "torchvision", "transformers"}


@pytest.fixture
def typed_folder(typed_model, tmp_path):
    typed_model.save(tmp_path / "typed")
    return tmp_path / "typed"


def test_a_new_entity_inline(run, typed_model, typed_folder, device):
    new = ("--has-type", "creature/cold/red", "--link", "?, lives_in, Red Town", "--device", device.type, "--json")
    keywords = {"has_types": "/creature/cold/red", "links": [("?", "lives_in", "redhub")]}
    wanted = typed_model.predict(relation="near", type="/creature", **keywords).to_dict("records")
    assert run("predict", typed_folder, "--relation", "near", "--type", "creature", *new) == wanted
    wanted = typed_model.similar(plus="red1", minus="blue1", **keywords).to_dict("records")
    assert run("similar", typed_folder, "--plus", "red1", "--minus", "blue1", *new) == wanted
    assert "? in the new entity's place" in run("similar", typed_folder, "--link", "lives_in redhub", fails=True)


def test_add_and_check(run, typed_folder, tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/descriptions.csv").write_text("entity,description\nruby,a red creature\n")
    (tmp_path / "new/triples.tsv").write_text("sky\tlives_in\tbluehub\nsky\tnear\tblue1\n")
    assert run("add", typed_folder, "new", "--out", "grown", "--json")["added"] == 2
    assert "already has 1 entity" in run("add", "grown", "new", "--out", "again", fails=True)
    claims = [("sky", "near", "red1"), ("ruby", "lives_in", "redhub"), ("sky", "near", "blue2")]
    (tmp_path / "claims.tsv").write_text("".join("\t".join(claim) + "\n" for claim in claims))
    rows = run("check", "grown", "claims.tsv", "--json")
    assert [(row["head"], row["relation"], row["tail"]) for row in rows] == claims
    assert rows[0]["probability"] < rows[2]["probability"]
    assert len(run("check", "grown", "--json")) == 20


def test_types_saves_its_classifier(run, typed_folder, graph_folder, types, tmp_path):
    (tmp_path / "t.tsv").write_text("".join(f"{label}\t{path}\n" for label in types for path in types[label]))
    assert "no type classifier" in run("types", typed_folder, "--entity", "red1", fails=True)
    assert "bag of words" in run("types", typed_folder, graph_folder, "--types", "t.tsv")
    assert run("types", typed_folder, graph_folder, "--types", "t.tsv", "--json")["map"] > 0.8
    rows = run("types", typed_folder, "--description", "an old green creature", "--json")
    assert "/creature/warm/green" in [row["type"] for row in rows]


def test_train_from(run, model, model_folder, graph_folder):
    run("train", graph_folder, "--from", model_folder, "--out", "next", *SHORT)
    assert mmkg.load("next").triples("test").equals(model.triples("test"))
    assert "cannot change" in run("train", graph_folder, "--from", model_folder, "--out", "x", "--dim", 8, fails=True)


def test_convert_writes_a_graph_that_trains_and_answers_to_local_names(run, tmp_path):
    links = "".join(
        f"<http://x.example/{h}> <http://x.example/near> <http://x.example/{t}> .\n" for h, t in ("ab", "bc")
    )
    (tmp_path / "graph.nt").write_text(links)
    assert run("convert", "graph.nt", "--out", "graph", "--json")["files"] == ["triples.tsv"]
    run("train", "graph", "--out", "model", *SHORT)
    rows = run("predict", "model", "--head", "a", "--relation", "near", "--json")
    assert [row["tail"] for row in rows] == ["http://x.example/c"]
