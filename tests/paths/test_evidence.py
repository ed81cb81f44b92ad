import numpy as np
import pytest
import torch

import mmkg
from mmkg.model.paths import path_energy
from mmkg.scoring.scorers import SCORERS


@pytest.fixture(scope="module")
def families():
    """Everyone is a citizen of the country of the town where they were born, which few vectors can remember."""
    random = np.random.default_rng(0)
    country_of = {f"town{i}": f"country{random.integers(40)}" for i in range(120)}
    born = {f"person{i}": f"town{random.integers(120)}" for i in range(400)}
    rows = [(town, "part_of", country) for town, country in country_of.items()]
    rows += [(person, "born_in", town) for person, town in born.items()]
    return mmkg.Graph(rows + [(person, "citizen_of", country_of[town]) for person, town in born.items()])


@pytest.fixture(scope="module")
def with_paths(fit, families, device):
    return fit(families, dim=4, epochs=3, evidence="paths", hold_out_triples=0.1, device=device.type)


def test_evidence_finds_what_the_vectors_miss(with_paths, families):
    result = with_paths.evaluate(families)["entity"]
    assert result["mrr"] > result["without_evidence"]["mrr"] + 0.2
    assert result["without_evidence"]["mrr"] == pytest.approx(
        with_paths.evaluate(families, view="structure")["entity"]["mrr"]
    )


def test_evidence_is_saved_and_is_the_same_on_every_route(with_paths, tmp_path):
    with_paths.save(tmp_path / "model")
    loaded, (head, relation, tail) = mmkg.load(tmp_path / "model", device="cpu"), with_paths.triples("test").iloc[0]
    of_tail = loaded.predict(head, relation, candidates=[tail], include_known=True)["score"][0]
    of_head = loaded.predict(None, relation, tail, candidates=[head], include_known=True)["score"][0]
    assert with_paths.score([(head, relation, tail)])[0] == pytest.approx((of_head + of_tail) / 2, rel=1e-4, abs=1e-3)
    assert abs(of_tail) < 1000


def test_a_new_entity_has_the_paths_of_its_links(with_paths):
    town, _, country = with_paths.triples().query("relation == 'part_of'").iloc[0]
    best = with_paths.predict(relation="citizen_of", links=[("?", "born_in", town)], top=1, explain=True).iloc[0]
    assert best["tail"] == country
    assert best["evidence"]["paths"][0]["triples"] == [["(new entity)", "born_in", town], [town, "part_of", country]]
    assert best["evidence"]["paths_in_score"]


def test_paths_that_say_nothing_are_left_out(fit):
    random = np.random.default_rng(0)
    noise = mmkg.Graph([(f"a{random.integers(900)}", "to", f"b{random.integers(900)}") for _ in range(1500)])
    model = fit(noise, evidence="paths", epochs=2)
    assert "without_evidence" not in model.evaluate(noise)["entity"]


def test_rules_have_their_support_and_confidence(with_paths):
    train, rules = with_paths.triples(), with_paths.rules("citizen_of", top=50)
    born, part, citizen = (
        dict(train[train["relation"] == r][["head", "tail"]].values) for r in ("born_in", "part_of", "citizen_of")
    )
    best = rules.iloc[0]
    assert best["rule"] == "citizen_of(x, y) ← born_in(x, a) ∧ part_of(a, y)"
    assert (best["support"], best["confidence"]) == (sum(born.get(person) in part for person in citizen), 1)
    assert with_paths.rules(min_confidence=0.9)["confidence"].min() >= 0.9


def test_any_model_explains_with_triples_that_it_was_trained_on(model):
    train = set(model.triples().itertuples(index=False))
    rows = model.predict(queries=[("red1", "near", "?"), ("?", "feeds", "blue1"), ("red1", "?", "red2")], explain=True)
    assert sum(len(one["paths"]) for one in rows["evidence"]) > 10
    for row in rows.itertuples():
        assert not row.evidence["paths_in_score"]
        assert sum(row.evidence["views"].values()) == pytest.approx(row.score, abs=0.02)
        assert all(tuple(triple) in train for path in row.evidence["paths"] for triple in path["triples"])
    checked = model.check(own := model.triples().head(20), explain=True)
    for triple, evidence in zip(own.values.tolist(), checked["evidence"], strict=True):
        assert all(triple not in path["triples"] for path in evidence["paths"])


@pytest.mark.parametrize("name", ["add", "mul", "rnn"])
def test_compositions_follow_the_paper(name, seeded):
    scorer, (r, a, b, c) = SCORERS[f"ptranse-{name}"](4), torch.randn(4, 4)
    scorer.shared = torch.randn(scorer.shared_width)
    w = torch.eye(4).repeat(1, 2) + scorer.shared.view(4, -1) / 8**0.5 if name == "rnn" else None
    join = {"add": torch.add, "mul": torch.mul, "rnn": lambda x, y: w @ torch.cat([x, y])}[name]
    found = path_energy(scorer, torch.stack([r, a, b, c]).expand(3, 4, 4), torch.ones(3, 4).tril(1).bool())
    torch.testing.assert_close(found, torch.stack([(p - r).norm() for p in (a, join(a, b), join(join(a, b), c))]))


@pytest.mark.parametrize("loss", ["softmax", "margin"])
def test_the_path_loss_draws_a_product_towards_its_relation(fit, families, loss, device):
    def gap(weight):
        options = {
            "scorer": "ptranse-mul",
            "evidence": "none",
            "loss": loss,
            "path_loss": weight,
            "device": device.type,
        }
        born, citizen, part, *others = fit(families, recipe="ptranse", **options)._embeddings.relation_vectors
        return (born * part - citizen).norm() / min((born * part - other).norm() for other in (born, part, *others))

    assert gap(1) < min(1, gap(1e-6))
