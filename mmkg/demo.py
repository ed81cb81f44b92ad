"""The demo: the world's countries, with descriptions and maps."""

from importlib.resources import files
from typing import TYPE_CHECKING, Any

from mmkg.text import table
from mmkg_datasets.graph import Graph

if TYPE_CHECKING:
    from mmkg.api.model import Model

FOLDER = str(files("mmkg_datasets") / "demo")
_HELD_OUT_ENTITIES = 0.06


def demo_graph(**given: Any) -> Graph:
    """The graph that `mmkg train demo` trains on. Its scores are no benchmark."""
    return Graph.read(FOLDER, **given)


def with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Options of which None means not chosen. The demo is quick, and holds out entities if it can embed them."""
    can_hold_out = not any(options[name] for name in ("all", "views", "recipe"))
    defaults = {"effort": "quick"} | ({"hold_out_entities": _HELD_OUT_ENTITIES} if can_hold_out else {})
    return options | {name: value for name, value in defaults.items() if options[name] is None}


def showcase(model: Model, graph: Graph) -> str:
    """Predictions for a country that training saw, and for one that it did not, beside the truth."""
    train, test = model.triples("train"), model.triples("test")
    seen = set(train["head"]) | set(train["tail"])
    countries = [label for label, types in graph.side.types.items() if "/place/country" in types]
    sections = []
    for is_seen, title in [
        (True, "Hidden facts, predicted"),
        (False, "A held-out country, from its side information alone"),
    ]:
        facts = test[(test["head"].isin(seen) == is_seen) & test["head"].isin(countries)]
        if not is_seen and len(facts):
            facts = facts[facts["head"] == facts["head"].mode()[0]]
        rows = []
        for head, relation, _ in facts.drop_duplicates("relation").head(5).itertuples(index=False):
            hidden = test[(test["head"] == head) & (test["relation"] == relation)]["tail"]
            answers = model.predict(head, relation, top=50, include_known=True)["tail"]
            taught = train[(train["head"] == head) & (train["relation"] == relation)]["tail"]
            best = ", ".join(answers[~answers.isin(taught)].head(3))
            rows.append({"head": head, "relation": relation, "best three": best, "truth": ", ".join(hidden.head(3))})
        if rows:
            sections.append(f"{title}:\n{table(rows)}")
    return "\n\n".join(sections)
