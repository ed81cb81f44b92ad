import pytest

import mmkg

MARKUP = ['<img src=x onerror="window.broken=1">', "</script><b>Forest</b>", "../Oak & =1+1", "武汉 市", "{{7*7}} %{x}"]


@pytest.fixture(scope="session")
def shown_graph(triples, side, types, pictures):
    """With every view, and with markup in labels, relations, types and descriptions."""
    rows = triples + [(label, "<i>likes</i>", f"red{i}") for label in MARKUP for i in range(6)]
    images = {f"{colour}{i}": paths for colour, paths in pictures.items() for i in range(8)}
    return mmkg.Graph(
        rows,
        names=side["names"],
        descriptions=side["descriptions"] | {label: f"a red {label}" for label in MARKUP},
        images=images | dict.fromkeys(MARKUP, pictures["red"]),
        types=types | {label: ["/<b>odd"] for label in MARKUP},
    )


@pytest.fixture(scope="session")
def shown_model(fit, shown_graph, tmp_path_factory):
    fit(shown_graph, fusion="joint", fusion_epochs=30, out=(folder := tmp_path_factory.mktemp("shown") / "model"))
    return mmkg.load(folder)


@pytest.fixture(scope="session")
def markup():
    return MARKUP
