import numpy as np
import pytest
import torch

import mmkg
from mmkg.options import Options
from mmkg.scoring.bilinear import ComplEx
from mmkg.training.effort import settle


def test_typed_wins_over_the_file_and_the_file_over_the_recipe(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text('recipe = "dkrl-cnn"\nscorer = "distmult"\ntext-encoder = "cbow"\ndim = 8\nseed = 5\n')
    options = Options.gather({"scorer": "complex", "dim": None, "seed": 0}, config)
    assert (options.scorer, options.seed) == ("complex", 0)  # typed, though they equal the defaults
    assert (options.text_encoder, options.dim) == ("cbow", 8)
    assert (options.fusion, options.views) == ("joint", ("structure", "text"))


def test_lists_may_be_strings_but_a_relation_keeps_its_commas():
    options = Options.gather({"views": "structure, text", "alpha": "1,0,.5,2", "exclude_relation": "a,b"})
    assert (options.views, options.alpha, options.exclude_relation) == (("structure", "text"), (1, 0, 0.5, 2), ("a,b",))


def test_the_effort_fills_only_what_was_left_open(graph):
    options = mmkg.train(graph, views="structure", epochs=0.5, n3=0, relation_loss=0, device="cpu").options
    assert (options.epochs, options.n3, options.relation_loss) == (0.5, 0, 0)
    assert min(options.dim, options.negatives, options.batch_size, options.learning_rate) > 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"recipe": "dkrl_cnn"}, "Did you mean 'dkrl-cnn'"),
        ({"loss": "hinge"}, "Unknown loss"),
        ({"views": "structure,txt"}, "Did you mean 'text'"),
        ({"views": "text"}, "must include structure"),
        ({"dim": -2}, "at least 0"),
        ({"dim": 2.5}, "whole number"),
        ({"norm": 3}, "at most 2"),
        ({"epochs": float("nan")}, "epochs must be a number"),
        ({"epochs": "many"}, "epochs must be a number"),
        ({"all": "no"}, "true or false"),
        ({"alpha": "1,1"}, "four weights"),
        ({"alpha": [0, 0, 0, 0]}, "four weights"),
        ({"alpha": [1, -1, 1, 1]}, "at least 0"),
        ({"mixing": "summed"}, "margin or the logistic"),
        ({"all": True, "hold_out_entities": 0.1}, "holds nothing out"),
        ({"word_vectors": "glove.txt"}, "cbow or cnn"),
    ],
)
def test_bad_values_are_named(given, message):
    with pytest.raises(mmkg.InputError, match=message):
        Options.gather(given)


def test_a_missing_or_broken_file_is_named(tmp_path):
    (tmp_path / "broken.toml").write_text("dim: 8")
    for name in ("broken.toml", "missing.toml"):
        with pytest.raises(mmkg.InputError, match=f"{name} cannot be read as TOML"):
            Options.gather({}, tmp_path / name)


def test_a_large_graph_gets_a_lighter_penalty():
    triples = np.random.default_rng(0).integers([400_000, 10, 400_000], size=(4_000_000, 3))
    small, large = (
        settle(Options(), ComplEx, some, False, torch.device("cpu")) for some in (triples[:400_000], triples)
    )
    assert (small.n3, large.n3) == pytest.approx((0.05, 0.025), abs=1e-3)
