import numpy as np
import pytest
from clusters import COLOURS, MEMBERS

import mmkg

MEMBER_COLOURS = {f"{colour}{i}": colour for colour in COLOURS for i in range(MEMBERS)}


@pytest.fixture(scope="module")
def tables():
    """The hue and the weight follow the cluster. The coin is noise, which its copy gives away."""
    random, rows, numbers = np.random.default_rng(0), [], []
    for label, colour in MEMBER_COLOURS.items():
        coin = random.integers(2)
        rows += [(label, "hue", colour), (label, "coin", f"side{coin}"), (label, "copy", f"face{coin}")]
        rows.append((label, "noise", f"n{random.integers(4)}"))
        numbers.append((label, "weight", 100 * COLOURS.index(colour) + random.random()))
    return {"attributes": rows, "numeric_attributes": numbers}


@pytest.fixture(scope="module")
def graph(triples, tables):
    return mmkg.Graph(triples, **tables)


@pytest.fixture(scope="module")
def model(fit, graph, device):
    return fit(graph, fusion="joint", fusion_epochs=40, hold_out_triples=0.15, device=device.type)


def hits(fit, triples, tables, attribute, **options):
    test = [row for row in tables["attributes"] if row[1] == attribute and row[0][-1] in "012"]
    graph = mmkg.Graph(triples, **tables, attributes_test=test)
    result = fit(graph, hold_out_triples=0.2, **options).evaluate(graph, only="attribute")["attribute"]
    assert (result["values"], result["unscored"]) == (24, 0)
    return result["hits@1"], result["without_correlation"]["hits@1"]


@pytest.mark.parametrize("options", [{}, {"recipe": "kr-ear"}, {"recipe": "kr-ear", "scorer": "transr"}], ids=str)
def test_a_value_is_predicted_from_the_structure(fit, triples, tables, options):
    assert min(hits(fit, triples, tables, "hue", **options)) > 0.8


def test_correlation_finds_what_the_vectors_cannot(fit, triples, tables):
    correlated, plain = hits(fit, triples, tables, "coin", fusion="frozen")
    assert correlated > max(0.8, plain)


def test_a_test_value_that_is_also_in_the_table_does_not_leak(fit, triples, tables):
    assert max(hits(fit, triples, tables, "noise", fusion="residual", attribute_loss=1)) < 0.6


def test_the_attribute_loss_puts_values_into_the_vectors(fit, graph, tables):
    def remembered(weight):
        model = fit(graph, views="structure", attribute_loss=weight, dim=32, epochs=40)
        noise = [row for row in tables["attributes"] if row[1] == "noise"]
        vectors, values = model.vectors([row[0] for row in noise]), np.array([row[2] for row in noise])
        distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
        return distances[values[:, None] != values].mean() / distances[values[:, None] == values].mean()

    assert remembered(1) > remembered(0) + 0.01


def test_numbers_are_binned(model, graph):
    low, high = map(
        float, model.predict("cyan3", attribute="weight", include_known=True)["value"][0].strip("[)").split(",")
    )
    assert low > 500 and high > 690
    result = model.evaluate(graph)["numeric_attribute"]
    assert result["mrr"] > result["frequency_baseline"]["mrr"]


def test_a_new_entity_is_embedded_from_its_row(model, tmp_path):
    row = {"hue": "blue", "weight": 200.5}
    assert "bluehub" in model.predict(relation="lives_in", has_attributes=row, top=2)["tail"].tolist()
    (tmp_path / "attributes.csv").write_text("entity,attribute,value\nsky,hue,blue\n")
    (tmp_path / "numeric_attributes.tsv").write_text("sky\tweight\t2.005e2\n")
    model.add(tmp_path).save(tmp_path / "grown")
    grown = mmkg.load(tmp_path / "grown")
    np.testing.assert_allclose(grown.vectors("sky"), model.embed(attributes={"sky": row}), atol=1e-4)
    assert "blue" not in grown.predict("sky", attribute="hue")["value"].tolist()  # it is known


def test_a_value_is_never_predicted_from_itself(model):
    asked = [
        model.predict(attribute="noise", has_attributes={"noise": one}, include_known=True) for one in ("n0", "n1")
    ]
    assert asked[0][["value", "probability"]].equals(asked[1][["value", "probability"]])


def test_the_attributes_of_the_ends_choose_the_relation(fit):
    random = np.random.default_rng(0)
    kind = {f"e{i}": i % 4 for i in range(600)}
    triples = [(head, f"r{kind[head]}", f"e{random.integers(600)}") for head in kind for _ in range(2)]
    graph = mmkg.Graph(triples, attributes=[(label, "kind", own) for label, own in kind.items()])
    result = fit(graph, epochs=1, fusion="frozen", fusion_epochs=1).evaluate(graph, only="relation")["relation"]
    assert result["hits@1"] > max(0.85, result["without_evidence"]["hits@1"])


def test_mistakes_are_named(model, triples, tables):
    with pytest.raises(mmkg.InputError, match="Did you mean 'weight'"):
        model.predict("red1", attribute="wieght")
    with pytest.raises(mmkg.InputError, match="is an attribute"):
        model.predict("red1", "hue")
    graph = mmkg.Graph(triples, numeric_attributes=[("red1", "weight", "1,500"), ("red2", "weight", "−2,5")])
    assert graph.side.attributes["red2"] == [("weight", "-2.5")]
    assert any("'1,500'" in notice for notice in graph.notices)


def test_inspect_points_out_relations_that_behave_like_attributes(triples):
    graph = mmkg.Graph(triples + [(label, "parity", int(label[-1]) % 2) for label in MEMBER_COLOURS])
    assert mmkg.inspect(graph)["attribute_like"] == [{"relation": "parity", "triples": 64, "values": 2}]
