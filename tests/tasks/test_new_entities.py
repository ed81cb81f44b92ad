import numpy as np
import pytest

import mmkg

LINKS = [("sky", "lives_in", "bluehub"), ("sky", "near", "blue1"), ("green2", "feeds", "sky")]


def colours(labels):
    return {label.rstrip("0123456789") for label in labels}


def test_types_alone_give_a_vector(typed_model):
    assert (
        "bluehub" in typed_model.predict(has_types="creature/cold/blue/", relation="lives_in", top=2)["tail"].tolist()
    )
    vectors = typed_model.embed(types={"a": "/creature/cold/teal", "b": "/creature/cold"})
    np.testing.assert_allclose(vectors.loc["a"], vectors.loc["b"], atol=1e-6)  # an unknown type counts as its parent


@pytest.mark.parametrize("loss", ["softmax", "margin"])
def test_links_alone_place_an_entity_among_its_kind(fit, graph, scorer_options, loss, device):
    epochs = 100 if scorer_options["scorer"] == "slm" else 15  # its head and tail meet only in the bend of a tanh
    grown = fit(graph, views="structure", loss=loss, epochs=epochs, device=device.type, **scorer_options).add(
        links=LINKS
    )
    blue, other = (grown.score([("sky", "near", f"{colour}{i}") for i in range(2, 8)]) for colour in ("blue", "black"))
    assert blue.mean() > other.mean()
    assert colours(grown.similar("sky", top=1)["entity"]) <= {"blue", "bluehub"}


def test_links_correct_a_description(typed_model):
    links = [tuple("?" if end == "sky" else end for end in link) for link in LINKS]
    text = {"relation": "near", "description": "a plain creature", "top": 3}
    assert colours(typed_model.predict(**text, links=links)["tail"]) == {"blue"}
    assert "blue1" not in set(typed_model.predict(**text | {"top": 100}, links=links)["tail"])  # it is known now


def test_a_vector_does_not_depend_on_the_other_new_entities(typed_model):
    alone = typed_model.embed(links=LINKS)
    together = typed_model.embed(links=[*LINKS, ("ruby", "near", "red1")], descriptions={"lime": "a green creature"})
    assert list(together.index) == ["lime", "ruby", "sky"]
    np.testing.assert_allclose(together.loc["sky"], alone.loc["sky"], atol=1e-2)


def test_add_changes_no_old_vector(typed_model, tmp_path, device):
    new = {"descriptions": {"ruby": "a red creature"}, "types": {"lime": "/creature/warm/green"}, "links": LINKS}
    old, facts = typed_model.entities, typed_model.triples()
    typed_model.add(**new).save(tmp_path / "grown")
    grown = mmkg.load(tmp_path / "grown", device=device.type)
    assert typed_model.entities == old and grown.entities == [*old, "lime", "ruby", "sky"]
    for view in ("all", "structure", "text"):
        assert grown.vectors(old, view=view).tobytes() == typed_model.vectors(old, view=view).tobytes()
    assert np.array_equal(grown.score(facts), typed_model.score(facts))
    assert np.array_equal(grown.vectors(["lime", "ruby", "sky"]), typed_model.embed(**new).to_numpy())
    assert "ruby" in set(grown.predict(relation="lives_in", tail="redhub", top=9, include_known=True)["head"])
    assert grown.predict("lime", "lives_in")["tail"][0] == "greenhub"
    assert "lime" in set(grown.similar("green1", type="/creature/warm/green")["entity"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"descriptions": {"red1": "a creature", "new": "a creature"}}, "already has 1 entity of these: 'red1'"),
        ({"descriptions": {"ok": "a creature", "bad": "zzz"}}, "1 entity with no known word.*'bad'"),
        ({"types": {"bad": "/unheard/of"}}, "no known word, type.*'bad'"),
        ({"links": [("x", "near", "y")]}, "no link to a known entity: 'x', 'y'"),
        ({"links": [("x", "naer", "red1")]}, "Did you mean 'near'"),
        ({"links": [("x", "near", "Twin")]}, "2 entities are named 'Twin'"),
        ({"links": [("red1", "near", "red2")]}, "nothing to embed"),
        ({"features": {"x": [1.0]}}, "no features view"),
        ({}, "nothing to embed"),
    ],
)
def test_add_refuses_and_names_the_cause(typed_model, given, message):
    with pytest.raises(mmkg.InputError, match=message):
        typed_model.add(**given)


def test_an_inline_link_needs_a_known_end(typed_model):
    with pytest.raises(mmkg.InputError, match="Did you mean 'redhub'"):
        typed_model.predict(relation="near", links=[("?", "lives_in", "redhubb")])
    with pytest.raises(mmkg.InputError, match="Did you mean 'description'"):
        typed_model.predict(relation="near", descriptions="a creature")
