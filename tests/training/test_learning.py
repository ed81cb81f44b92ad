import numpy as np
import pytest

import mmkg

CHANCE = np.mean(1 / np.arange(1, 73))  # the MRR of a random order of the 72 entities


def zero_shot_mrr(model, graph, **keywords):
    groups = model.evaluate(graph, **keywords)["by_zero_shot"]
    return min(groups["d-e"]["mrr"], groups["e-d"]["mrr"])


@pytest.mark.parametrize("loss", ["softmax", "margin", "logistic"])
def test_every_scorer_learns_under_every_loss(fit, graph, scorer_options, loss, device):
    epochs = 80 if scorer_options["scorer"] == "slm" else 30  # its head and tail meet only in the bend of a tanh
    model = fit(graph, **scorer_options, loss=loss, views="structure", epochs=epochs, device=device.type)
    result = model.evaluate(graph)
    assert result["entity"]["mrr"] > (1.5 if scorer_options["scorer"] == "unstructured" else 3) * CHANCE


def test_every_scorer_places_new_entities_by_their_text(fit, graph, scorer_options, device):
    options = {"views": "structure,text", "fusion": "joint", "hold_out_entities": 0.1, "device": device.type}
    assert zero_shot_mrr(fit(graph, **scorer_options, **options), graph) > 3 * CHANCE


@pytest.mark.parametrize("fusion", ["auto", "residual", "frozen"])
def test_every_fusion_places_new_entities_under_each_view(fit, graph, fusion, device):
    model = fit(graph, fusion=fusion, hold_out_entities=0.1, device=device.type)
    for view in ("all", "partial", "text", "features"):
        assert zero_shot_mrr(model, graph, view=view) > 3 * CHANCE, view


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("dkrl-cbow", {}),
        ("dkrl-cnn", {}),
        ("dkrl-cbow", {"loss": "margin", "mixing": "summed", "alpha": "1,1,1,1"}),
        ("dkrl-cbow", {"loss": "logistic"}),
    ],
    ids=["cbow", "cnn", "as published", "logistic"],
)
def test_the_text_recipes(fit, graph, recipe, options, device):
    model = fit(graph, recipe=recipe, text_encoder=None, hold_out_entities=0.1, device=device.type, **options)
    assert (model.options.scorer, model.options.views) == ("transe", ("structure", "text"))
    assert model.options.text_encoder == recipe.removeprefix("dkrl-")
    assert zero_shot_mrr(model, graph) > 3 * CHANCE


def test_frozen_fusion_leaves_the_structure_as_it_was(fit, graph):
    alone, fused = fit(graph, views="structure"), fit(graph, fusion="frozen")
    np.testing.assert_array_equal(fused.vectors(view="structure"), alone.vectors())


def test_a_useless_view_does_no_harm_on_valid(fit, triples, graph):
    noise = np.random.default_rng(0).normal(size=(len(graph.entities), 8))
    noisy = mmkg.Graph(triples, features=dict(zip(graph.entities, noise, strict=True)))
    (alone,) = fit(noisy, views="structure").record["views"]
    mrr = {row["view"]: row["valid_mrr"] for row in fit(noisy).record["views"]}
    assert mrr["triples alone"] == alone["valid_mrr"]
    assert mrr["all"] >= alone["valid_mrr"] - 1e-6


@pytest.mark.parametrize("options", [{}, {"scorer": "transr", "norm": 1, "loss": "margin"}], ids=["default", "transr"])
def test_the_seed_decides_the_vectors(fit, graph, options):
    first, again, other = (
        fit(graph, seed=seed, epochs=2, fusion_epochs=2, fusion="residual", **options).vectors() for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_test_triples_have_no_say_in_training(fit, triples, side):
    train = [row for place, row in enumerate(triples) if place % 10 > 2]
    first, second = (
        fit(mmkg.Graph(train, valid=triples[::10], test=triples[start::10], **side), epochs=3, fusion_epochs=3)
        for start in (1, 2)
    )
    np.testing.assert_array_equal(first.vectors(), second.vectors())
    assert first.record["views"] == second.record["views"]


def test_the_side_information_of_test_entities_has_no_say_in_training(fit, triples, side):
    test = [row for row in triples if "red3" in row]
    train = [row for row in triples if row not in test]
    changed = side | {
        "descriptions": side["descriptions"] | {"red3": "a blue unheard monster"},
        "features": side["features"] | {"red3": np.full(8, 50.0)},
    }
    first, second = (
        fit(mmkg.Graph(train, test=test, **given), fusion="joint", epochs=2, fusion_epochs=2)
        for given in (side, changed)
    )
    for view in ("structure", "text", "features"):
        np.testing.assert_allclose(*(one.vectors(["red2", "blue1"], view=view) for one in (first, second)), atol=1e-6)
    assert not np.allclose(first.vectors("red3"), second.vectors("red3"))
    # Were red3 a candidate on valid, it would sway the weights of the views.
    for key in ("weight", "valid_mrr"):
        assert [row[key] for row in first.record["views"]] == [row[key] for row in second.record["views"]]


def test_all_trains_on_everything_and_leaves_nothing_to_measure(fit, graph, triples):
    model = fit(graph, all=True, epochs=1, fusion_epochs=1)
    assert set(model.triples().itertuples(index=False, name=None)) == set(triples)
    with pytest.raises(mmkg.InputError, match="nothing to measure"):
        model.evaluate(graph)


def test_a_graph_of_one_triple(fit, scorer_options):
    model = fit(mmkg.Graph([("a", "r", "b")]), **scorer_options, epochs=3)
    assert model.predict("a", "r", include_known=True)["tail"].tolist() == ["b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scorer": "transee"}, "Did you mean 'transe'"),
        ({"dim": 5}, "even dim"),
        ({"views": "structure,images"}, "needs images"),
        ({"views": "structure", "hold_out_entities": 0.1}, "needs a view"),
        ({"device": "tpu"}, "no device"),
        ({"views": "structure", "learning_rate": 1e30}, "diverged"),
    ],
)
def test_what_cannot_be_trained(fit, graph, options, message):
    with pytest.raises(mmkg.InputError, match=message):
        fit(graph, **options)


def test_many_new_entities_that_valid_lacks_get_the_fusion_that_suits_them(fit, triples, side):
    def fusion(new):
        test = [row for row in triples if new & set(row)]
        rest = [row for row in triples if row not in test]
        model = fit(mmkg.Graph(rest[1::2], valid=rest[::10], test=test, **side), views="structure,text")
        return model.record["fusion"]["text"]

    colours = ("red", "green", "blue", "yellow", "purple", "orange", "black", "cyan")
    assert fusion({f"{colour}3" for colour in colours}) == "zero-shot"
    assert fusion({"red3"}) != "zero-shot"
