import json

import numpy as np
import pandas as pd
import pytest
from clusters import COLOURS, MEMBERS
from sklearn.metrics import average_precision_score

import mmkg
from mmkg.extraction.fusion import curve
from mmkg_datasets.outputs import write_facts

PHRASES = {"near": "stood beside", "feeds": "brought food to", "NA": "never met"}


@pytest.fixture(scope="module")
def sentences(triples):
    """One for each of 600 pairs. Four in ten have a phrase at random, so the text alone is often wrong."""
    random, members = np.random.default_rng(0), [f"{colour}{i}" for colour in COLOURS for i in range(MEMBERS)]
    facts = {tuple(sorted((h, t))): (h, r, t) for h, r, t in triples if r in PHRASES}
    rows = [list(facts.values())[place] for place in random.permutation(len(facts))[:300]]
    strangers = {tuple(sorted(random.choice(members, 2, replace=False))) for _ in range(600)} - facts.keys()
    rows += [(str(h), "NA", str(t)) for h, t in sorted(strangers)][:300]
    said = [PHRASES[r if random.random() > 0.4 else random.choice(list(PHRASES))] for _, r, _ in rows]
    rows = [(h, r, t, h, t, f"Then {h} {phrase} {t}.") for (h, r, t), phrase in zip(rows, said, strict=True)]
    return [rows[place] for place in random.permutation(len(rows))]


@pytest.fixture(scope="module")
def graph(triples, sentences):
    tested = {frozenset((row[0], row[2])) for row in sentences[:150]}
    rest = [row for row in triples if frozenset(row[::2]) not in tested]
    return mmkg.Graph(rest, sentences_train=sentences[150:], sentences_test=sentences[:150])


@pytest.fixture(scope="module")
def model(fit, graph, device):
    return fit(graph, device=device.type)


@pytest.fixture(scope="module")
def result(model, graph):
    return model.extract(graph)


def test_training_hides_the_pairs_that_the_fusion_is_fitted_on(model):
    hidden = {frozenset(pair) for pair in model.record["hidden_pairs"]}
    assert 60 < len(hidden) < 130
    assert not hidden & {frozenset((h, t)) for h, _, t in model.triples().itertuples(index=False)}


def test_a_warm_start_learns_nothing_that_was_held_out(model, graph):
    trained = set(mmkg.train(graph, start=model).triples().itertuples(index=False))
    assert trained == set(model.triples().itertuples(index=False))


def test_holding_pairs_out_leaves_every_entity_a_triple(fit, triples):
    leaves = [(f"leaf{i}", "near", "red1") for i in range(40)]
    graph = mmkg.Graph(triples + leaves, sentences_train=[(h, r, t, h, t, f"{h} by {t}") for h, r, t in leaves])
    assert fit(graph, epochs=1).entities == graph.entities


def test_the_graph_adds_to_the_text(result):
    auc = result["auc"]
    assert auc["fused"] > 1.15 * max(auc["text"], auc["control"])
    assert min(auc["text"], auc["graph"]) > 0.4
    assert (result["measured_on"], result["pairs"]) == ("test", 150)


@pytest.mark.parametrize("form", ["sum", "bonus"])
def test_the_published_forms(model, graph, form):
    auc = model.extract(graph, fusion=form)["auc"]
    assert auc["fused"] > auc["text"]


def test_new_facts_are_mostly_true_and_can_be_trained_on(result, sentences, graph, tmp_path):
    facts, said = result["facts"], {row[:3]: row[-1] for row in sentences}
    triples = list(facts[["head", "relation", "tail"]].itertuples(index=False))
    assert facts["probability"].is_monotonic_decreasing
    assert np.mean([said.get(triple) == text for triple, text in zip(triples, facts["sentence"], strict=True)]) > 0.7
    assert not set(triples) & set(graph.labelled(graph.train).itertuples(index=False))
    for suffix in ("tsv", "csv", "parquet", "jsonl"):
        write_facts(facts, file := tmp_path / f"facts.{suffix}")
        again = mmkg.Graph.read(file)
        assert set(again.labelled(again.train).itertuples(index=False)) == set(triples)


def test_the_graph_labels_plain_sentences(model, graph, sentences, result):
    plain = [(head, tail, *rest) for head, _, tail, *rest in sentences[150:]]
    unlabelled = mmkg.Graph(graph.labelled(graph.train), sentences_train=plain, sentences_test=sentences[:150])
    assert model.extract(unlabelled)["auc"]["fused"] > 0.9 * result["auc"]["fused"]


def test_further_sentences_and_another_encoder(model, graph):
    new = [("red1", "Nobody", "red1", "Nobody", "Then red1 brought food to Nobody.")]
    facts = model.extract(graph, sentences=new, text_encoder="cbow", min_probability=0)["facts"]
    assert (set(facts["tail"]), facts["relation"][0]) == ({"Nobody"}, "feeds")


def test_own_scores_need_no_sentences(fit, triples, tmp_path):
    random, plain = np.random.default_rng(0), mmkg.Graph(triples)
    model = fit(plain, hold_out_triples=0.15)
    false = {(f"{random.choice(COLOURS)}{random.integers(8)}", "feeds", f"red{random.integers(8)}") for _ in range(900)}
    rows = [(*row, random.normal(1)) for row in triples] + [(*row, random.normal()) for row in sorted(false)]
    rows += [(f"stranger{i}", "feeds", "red1", 4.0) for i in range(30)]
    lines = [
        "red1\tnear\tred2\thigh",
        "red1\thates\tred2\t1",
        "red1\tnear",
        *("\t".join(map(str, row)) for row in rows),
    ]
    (tmp_path / "scores.tsv").write_text("\n".join(["head\trelation\ttail\tscore", *lines]))
    result = model.extract(plain, scores=tmp_path / "scores.tsv")
    assert result["auc"]["fused"] > result["auc"]["text"] + 0.1
    assert result["facts"]["head"].str.startswith("stranger").sum() == 30  # a new entity is not held against a fact
    assert result["skipped"]["scores"] == {
        "a score that is not a number": [2],
        "a relation that the model lacks": [3],
        "too few or too many cells": [4],
    }
    few = model.extract(plain, scores=[("red1", "feeds", "red2", 0.2), ("red1", "feeds", "Nobody", 0.9)])
    assert (few["auc"], few["facts"]["tail"].tolist()) == (None, ["Nobody"])


def test_the_curve_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.random(400) < 0.3
    scores = (truth + random.normal(size=400)).round(1)
    found = curve(scores, truth, 2 * truth.sum())  # half of the facts are no candidates
    assert found["auc"] == pytest.approx(average_precision_score(truth, scores) / 2)
    assert found["p@100"] == truth[np.argsort(-scores, kind="stable")[:100]].mean()


def test_every_format_reads_the_same_and_a_bad_row_is_named(tmp_path):
    rows = [
        ("/m/01", "in", "/m/02", "new_york", "usa", "new_york , usa ."),
        ("/m/02", "NA", "/m/01", "usa", "paris", "no"),
    ]
    columns = ["head", "relation", "tail", "head mention", "tail mention", "sentence"]
    dotted = [(h.replace("/m/", "m."), r, t.replace("/m/", "m."), *rest) for h, r, t, *rest in rows]
    files = {
        "own.tsv": "".join("\t".join(row) + "\n" for row in rows),
        "nyt.txt": "".join(f"{h}\t{t}\t{a}\t{b}\t{r}\t{text} ###END###\n" for h, r, t, a, b, text in dotted),
        "opennre.jsonl": "\n".join(
            json.dumps({"token": text.split(), "h": {"id": h, "name": a}, "t": {"id": t, "name": b}, "relation": r})
            for h, r, t, a, b, text in dotted
        ),
        "sheet.csv": pd.DataFrame(rows, columns=columns)[columns[::-1]].to_csv(index=False, sep=";"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        graph = mmkg.Graph([("/m/01", "in", "/m/02")], sentences_train=tmp_path / name)
        assert [one[:6] for one in graph.sentences.parts["train"]] == rows[:1], name
        assert f"not in its sentence (line {2 + name.endswith('csv')})" in graph.notices[-1]
