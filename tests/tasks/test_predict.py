import numpy as np
import pandas as pd
import pytest

import mmkg

SIDES = ["head", "relation", "tail"]


def rows(frame):
    return list(frame[SIDES].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def one_way(fit, graph, device):
    """Without reciprocals, so that a triple has one score."""
    return fit(graph, scorer="transe", loss="margin", views="structure", epochs=3, device=device.type)


@pytest.mark.parametrize("include_known", [False, True])
@pytest.mark.parametrize(
    "query", [("red1", "near", None), (None, "feeds", "green1"), ("red1", None, "redhub")], ids=["t", "h", "r"]
)
def test_answers_are_the_best_scored_triples(one_way, triples, query, include_known):
    choices = one_way.relations if query[1] is None else one_way.entities
    filled = [tuple(cell or choice for cell in query) for choice in choices]
    allowed = [row for row in filled if row[0] != row[2] and (include_known or row not in triples)]
    best = sorted(zip(one_way.score(allowed), allowed, strict=True), reverse=True)[:12]
    found = one_way.predict(*query, top=12, include_known=include_known)
    assert rows(found) == [row for _, row in best]
    np.testing.assert_allclose(found["score"], [score for score, _ in best], atol=1e-4)
    if include_known:
        assert found["known"].tolist() == [row in triples for row in rows(found)]


def test_held_out_triples_are_known_too(model):
    head, relation, tail = rows(model.triples("test"))[0]
    assert tail not in model.predict(head, relation, top=1000)["tail"].tolist()
    assert model.predict(head, relation, top=1000, include_known=True).set_index("tail")["known"][tail]


def test_a_score_is_the_mean_of_both_directions(model):
    tail_score = model.predict("red1", "feeds", candidates=["blue2"])["score"].item()
    head_score = model.predict(None, "feeds", "blue2", candidates=["red1"])["score"].item()
    assert model.score([("red1", "feeds", "blue2")]) == pytest.approx([(tail_score + head_score) / 2], abs=1e-4)


def test_scores_keep_the_order_and_repeats_of_the_table(model, triples):
    asked = [*triples[::-50], triples[-1]]
    one_by_one = [model.score([row]).item() for row in asked]
    np.testing.assert_allclose(model.score(pd.DataFrame(asked, columns=SIDES)), one_by_one, atol=1e-4)


def test_an_entity_answers_itself_where_training_has_loops(fit, triples):
    loops = [(f"red{i}", "near", f"red{i}") for i in range(4)]
    model = fit(mmkg.Graph(triples + loops), epochs=1)
    assert "blue1" in model.predict("blue1", "near", top=1000)["tail"].tolist()
    assert "blue1" not in model.predict("blue1", "feeds", top=1000)["tail"].tolist()


@pytest.mark.parametrize("form", ["rows", "frame", "file"])
def test_a_table_of_queries_equals_its_single_queries(model, tmp_path, form):
    queries = [("red1", "near", None), (None, "feeds", "green1"), ("red1", None, "cyan1"), ("blue1", "feeds", None)]
    file = tmp_path / "queries.tsv"
    file.write_text("red1\tnear\t?\n\tfeeds\tgreen1\nred1\t?\tcyan1\nblue1\tfeeds\t\n")
    given = {"rows": queries, "frame": pd.DataFrame(queries, columns=SIDES), "file": file}[form]
    found = model.predict(queries=given, top=2)
    assert found["query"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert rows(found) == [row for query in queries for row in rows(model.predict(*query, top=2))]


def test_a_table_of_one_query_is_numbered_like_any_other(model):
    assert model.predict(queries=[("red1", "near", "?")], top=2)["query"].tolist() == [0, 0]


def test_candidates_limit_the_answers_and_keep_their_order(model, tmp_path):
    chosen, file = ["cyan1", "green2", "bluehub"], tmp_path / "candidates.txt"
    file.write_text("cyan1\ngreen2\nBlue Town\ncyan1\n")
    wanted = [tail for tail in model.predict("red1", "near", top=1000)["tail"] if tail in chosen]
    for candidates in (chosen, file):
        assert model.predict("red1", "near", candidates=candidates)["tail"].tolist() == wanted


def test_a_query_may_have_no_answer(model):
    assert rows(model.predict("red1", "lives_in", candidates=["redhub"])) == []


def test_a_name_stands_for_its_label_and_is_shown(model):
    found = model.predict(relation="lives_in", tail="Red Town")
    pd.testing.assert_frame_equal(found, model.predict(relation="lives_in", tail="redhub"))
    assert set(found["tail_name"]) == {"Red Town"}


def test_a_description_stands_for_a_new_head(model):
    before = model.entities
    for colour in ("green", "purple"):
        found = model.predict(relation="near", description=f"a {colour} creature", top=1)
        assert found["tail"].item().startswith(colour)
    assert model.entities == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"head": "gren1", "relation": "near"}, "Did you mean 'green1'"),
        ({"head": "Red Twon", "relation": "near"}, "Did you mean 'Red Town'"),
        ({"head": "red1", "relation": "lives in"}, "Did you mean 'lives_in'"),
        ({"head": "Twin", "relation": "near"}, "2 entities are named 'Twin'.*'blue0', 'red0'"),
        ({"head": "red1"}, "exactly two"),
        ({"head": "red1", "relation": "near", "tail": "red2"}, "exactly two"),
        ({"queries": [("red1", "near", "?"), ("red1", "?", "?")]}, "Query 2"),
        ({"queries": [("red1", "near", "?")], "head": "red1"}, "not both"),
        ({"head": "red1", "relation": "near", "description": "red"}, "place of the head"),
        ({"relation": "near", "description": "zzz qqq"}, "no known word"),
        ({"relation": "near", "description": "red", "view": "structure"}, "no vector"),
        ({"head": "red1", "relation": "near", "top": 0}, "at least 1"),
        ({"head": "red1", "relation": "near", "view": "txt"}, "Did you mean 'text'"),
        ({"head": "red1", "relation": "near", "candidates": ["nobody"]}, "Unknown entity 'nobody'"),
    ],
)
def test_mistakes_are_named(model, keywords, message):
    with pytest.raises(mmkg.InputError, match=message):
        model.predict(**keywords)


@pytest.mark.parametrize("limits", [{}, {"include_known": True, "top": 100}, {"candidates": ["red2", "blue1", "red1"]}])
def test_candidates_in_windows_give_the_same_answers(model, monkeypatch, limits):
    queries = [("red1", "near", "?"), ("?", "feeds", "yellow3"), ("red1", "?", "red2")][: 3 - ("candidates" in limits)]
    wanted = model.predict(queries=queries, **limits)
    monkeypatch.setattr("mmkg.model.predictor._CANDIDATES_AT_ONCE", 7)
    pd.testing.assert_frame_equal(model.predict(queries=queries, **limits), wanted, atol=1e-4)
