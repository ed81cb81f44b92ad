import itertools
from functools import partial

import formulas
import numpy as np
import pytest
import torch
from clusters import COLOURS, FILLERS, MEMBERS
from PIL import Image, ImageDraw

import mmkg
from mmkg.scoring.scorers import SCORERS


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def triples():
    """Eight clusters, red0 to cyan7. A member is near its own cluster, feeds the next, and lives in its hub."""
    random, rows = np.random.default_rng(0), []
    for place, colour in enumerate(COLOURS):
        rows += [(f"{colour}{i}", "lives_in", f"{colour}hub") for i in range(MEMBERS)]
        for i, j in itertools.product(range(MEMBERS), repeat=2):
            if i != j and random.random() < 0.7:
                rows.append((f"{colour}{i}", "near", f"{colour}{j}"))
            if place and random.random() < 0.7:
                rows.append((f"{COLOURS[place - 1]}{i}", "feeds", f"{colour}{j}"))
    return rows


@pytest.fixture(scope="session")
def side():
    """Keywords of `Graph`. A member's description and features give its cluster away; hubs have only names."""
    random, descriptions, features = np.random.default_rng(1), {}, {}
    for (place, colour), i in itertools.product(enumerate(COLOURS), range(MEMBERS)):
        descriptions[f"{colour}{i}"] = f"a {random.choice(FILLERS)} {colour} creature"
        features[f"{colour}{i}"] = (np.eye(len(COLOURS))[place] + random.normal(0, 0.1, len(COLOURS))).astype("float32")
    names = {f"{colour}hub": f"{colour.title()} Town" for colour in COLOURS} | {"red0": "Twin", "blue0": "Twin"}
    return {"names": names, "descriptions": descriptions, "features": features}


@pytest.fixture(scope="session")
def graph(triples, side):
    return mmkg.Graph(triples, **side)


@pytest.fixture(scope="session")
def graph_folder(tmp_path_factory, triples, side):
    folder = tmp_path_factory.mktemp("graph")
    tables = {"triples": triples, "names": side["names"].items(), "descriptions": side["descriptions"].items()}
    for name, rows in tables.items():
        (folder / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    np.savez(folder / "features.npz", labels=list(side["features"]), vectors=list(side["features"].values()))
    return folder


@pytest.fixture(scope="session")
def types():
    """Members are warm or cold creatures of their colour, and everything is a thing."""
    kinds = {colour: f"/creature/{'warm' if place % 2 else 'cold'}/{colour}" for place, colour in enumerate(COLOURS)}
    members = {f"{colour}{i}": [kinds[colour], "/thing"] for colour in COLOURS for i in range(MEMBERS)}
    return members | {f"{colour}hub": ["/place", "/thing"] for colour in COLOURS}


@pytest.fixture(scope="session")
def typed_graph(triples, side, types):
    return mmkg.Graph(triples, names=side["names"], descriptions=side["descriptions"], types=types)


@pytest.fixture(scope="session")
def typed_model(fit, typed_graph, device):
    """With text and types. Tests must not change it."""
    return fit(typed_graph, fusion="joint", fusion_epochs=40, device=device.type)


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """For each colour, a disc and a square of it."""
    folder, paths = tmp_path_factory.mktemp("pictures"), {}
    for colour, shape in itertools.product(COLOURS, ("ellipse", "rectangle")):
        picture, path = Image.new("RGB", (64, 64), "white"), folder / f"{colour}-{shape}.png"
        getattr(ImageDraw.Draw(picture), shape)((8, 8, 56, 56), fill=colour)
        picture.save(path)
        paths.setdefault(colour, []).append(path)
    return paths


@pytest.fixture(scope="session")
def fit():
    """`mmkg.train`, small and with no download."""

    def fit(graph, **options):
        small = {"dim": 16, "hidden": 16, "epochs": 15, "fusion_epochs": 15, "text_encoder": "cbow", "device": "cpu"}
        return mmkg.train(graph, **small | options)

    return fit


@pytest.fixture(scope="session")
def model(fit, graph, device):
    """With text and features, and some entities that it knows from those alone. Tests must not change it."""
    return fit(graph, fusion="joint", hold_out_entities=0.1, device=device.type)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("saved") / "model"
    model.save(folder)
    return folder


@pytest.fixture(params=[*SCORERS, "transe L1", "transr L1", "transg L1"])
def scorer_options(request):
    """Every test that takes this is part of the contract that a scorer must keep."""
    name, _, norm = request.param.partition(" L")
    return {"scorer": name, "norm": int(norm or 2)}


@pytest.fixture
def scorer(scorer_options, seeded):
    scorer = SCORERS[scorer_options["scorer"]](formulas.DIM, scorer_options["norm"], formulas.COMPONENTS)
    scorer.shared = torch.randn(scorer.shared_width, requires_grad=True)
    return scorer


@pytest.fixture
def formula(scorer_options, scorer):
    return partial(formulas.score, *scorer_options.values(), scorer.shared)


@pytest.fixture
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield
