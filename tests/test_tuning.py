import pytest

import mmkg

FIXED = {"views": "structure", "dim": 8, "epochs": 2, "device": "cpu"}


def test_the_search_goes_on_and_its_file_gives_the_best_model(graph, tmp_path):
    first = mmkg.tune(graph, out=tmp_path / "best.toml", trials=3, **FIXED)
    second = mmkg.tune(graph, out=tmp_path / "best.toml", trials=5, **FIXED)
    assert (first["trials"], second["trials"]) == (3, 8)
    assert second["valid_mrr"] >= first["valid_mrr"] >= first["default_valid_mrr"]
    model = mmkg.train(graph, config=tmp_path / "best.toml", device="cpu")
    assert model.record["views"][-1]["valid_mrr"] == pytest.approx(second["valid_mrr"])
    assert (model.options.dim, model.options.epochs) == (8, 2)
    assert mmkg.tune(graph, out=tmp_path / "best.toml", trials=1, **FIXED | {"dim": 4})["trials"] == 1


def test_a_spent_budget_still_gives_the_defaults(graph, tmp_path):
    result = mmkg.tune(graph, out=tmp_path / "best.toml", budget=1e-3, **FIXED)
    assert (result["trials"], result["options"]) == (1, {})


def test_the_callback_is_given_the_learning_curve(fit, graph):
    seen = []
    model = fit(graph, views="structure", epochs=40, callback=seen.append)
    assert seen == model.record["history"]
    assert len(seen) > 2 and seen[-1]["step"] == seen[-1]["steps"] and seen[-1]["loss"] < seen[0]["loss"]


def test_a_missing_extra_gives_the_command(graph, tmp_path, monkeypatch):
    monkeypatch.setattr("mmkg.extras.find_spec", lambda name: None)
    with pytest.raises(mmkg.InputError, match='pip install "optuna'):
        mmkg.tune(graph, out=tmp_path / "best.toml")
