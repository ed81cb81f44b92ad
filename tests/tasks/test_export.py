"""Each export is read back by the tool that it is for."""

import pickle

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import mmkg

AWKWARD = ["two words", "two_words", "=1+1", "武汉 市", "<b>Oak</b>", "../Oak", 'say "hi"', "tab\there", "007"]


@pytest.fixture(scope="module")
def awkward(fit):
    return fit(mmkg.Graph([(a, "next to", b) for a in AWKWARD for b in AWKWARD[:3] if a != b]), epochs=1, all=True)


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_word2vec(awkward, tmp_path, name):
    awkward.export(tmp_path / name)
    keyed = KeyedVectors.load_word2vec_format(tmp_path / name, binary=name == "v.bin")
    assert len(keyed) == len(AWKWARD)
    for word, label in {
        "two%20words": "two words",
        "two_words": "two_words",
        "武汉_市": "武汉 市",
        "007": "007",
    }.items():
        np.testing.assert_array_equal(keyed[word], awkward.vectors(label)[0])


def test_npz_parquet_and_keyed_vectors_keep_every_label(awkward, tmp_path):
    for name in ("v.npz", "v.parquet"):
        awkward.export(tmp_path / name)
    arrays, frame = np.load(tmp_path / "v.npz"), pd.read_parquet(tmp_path / "v.parquet")
    assert arrays["labels"].tolist() == frame["entity"].tolist() == sorted(AWKWARD)
    for found in (arrays["vectors"], np.stack(frame["vector"]), awkward.keyed_vectors()[sorted(AWKWARD)]):
        np.testing.assert_array_equal(found, awkward.vectors(sorted(AWKWARD)))
    assert awkward.keyed_vectors().most_similar("two words")[0][0] == awkward.similar("two words")["entity"][0]


def test_folders(awkward, tmp_path):
    for form in ("projector", "openke"):
        awkward.export(tmp_path / form, format=form)
    for file in ("projector/vectors.tsv", "openke/entity2vec.vec"):
        np.testing.assert_array_equal(np.loadtxt(tmp_path / file, np.float32), awkward.vectors())
    rows = [line.split("\t") for line in (tmp_path / "projector/metadata.tsv").read_text("utf-8").splitlines()]
    assert [row[0].strip() for row in rows[1:]] == [label.replace("\t", " ") for label in sorted(AWKWARD)]
    assert not any(cell.startswith("=") for row in rows for cell in row)
    assert (tmp_path / "openke/relation2id.txt").read_text().split() == ["1", "next_to", "0"]
    with pytest.raises(mmkg.InputError, match="left alone"):
        awkward.export(tmp_path, format="openke")


def test_a_view_exports_the_entities_that_have_it(model, side, tmp_path):
    model.export(tmp_path / "v.npz", view="features")
    assert np.load(tmp_path / "v.npz")["labels"].tolist() == sorted(side["features"])


@pytest.mark.parametrize("suffix", ["tsv", "csv", "nt"])
def test_predicted_facts_read_back(awkward, tmp_path, suffix):
    queries = [(label, "next to", "?") for label in AWKWARD]
    awkward.export(file := tmp_path / f"facts.{suffix}", queries=queries, top=4)
    graph, wanted = mmkg.Graph.read(file), awkward.predict(queries=queries, top=4)[["head", "relation", "tail"]]
    found = graph.labelled(graph.train)
    assert set(found.itertuples(index=False)) == set(wanted.itertuples(index=False))
    assert not any(f"{start}=1" in "\n" + file.read_text("utf-8") for start in '\n\t,"')


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scorer": "transe", "norm": 1},
        {"scorer": "transr"},
        {"scorer": "rotate", "loss": "margin"},
        {"scorer": "lfm"},
    ],
    ids=str,
)
@pytest.mark.parametrize("query", [("red1", "feeds", "?"), ("?", "feeds", "blue1")], ids=["tail", "head"])
def test_faiss_returns_the_models_own_answers(fit, graph, options, query):
    import faiss

    model = fit(graph, views="structure", epochs=2, **options)
    labels, vectors, queries, metric = model.search_space([query])
    index = faiss.IndexFlat(vectors.shape[1], getattr(faiss, f"METRIC_{metric.upper()}"))
    index.add(vectors)
    found = [labels[place] for place in index.search(queries, 6)[1][0] if labels[place] not in query]
    wanted = model.predict(queries=[query], top=5, include_known=True)["head" if query[0] == "?" else "tail"]
    assert found[:5] == wanted.tolist()


def test_known_and_new_entities_in_a_pipeline(model, model_folder, side):
    labels = sorted(side["descriptions"])
    colours = [label.rstrip("01234567") for label in labels]
    assert (
        cross_val_score(make_pipeline(mmkg.EntityVectors(model), LogisticRegression()), labels, colours, cv=2).mean()
        > 0.8
    )
    pipeline = make_pipeline(mmkg.EntityVectors(model_folder, view="text"), LogisticRegression()).fit(labels, colours)
    mixed = pd.DataFrame({"entity": ["fox", "blue3", "frog"], "description": ["a red creature", None, "a green one"]})
    assert pickle.loads(pickle.dumps(pipeline)).predict(mixed).tolist() == ["red", "blue", "green"]
    with pytest.raises(mmkg.InputError, match="Unknown entity 'fox'"):
        pipeline.predict(["fox"])
