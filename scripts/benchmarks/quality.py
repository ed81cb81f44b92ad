"""Trains and tests the rows of docs/benchmarks.md, each with default options but for those that it names."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from everyday import adding, warm_start, with_links, without_test
from tools import with_test_of

import mmkg
from mmkg.paths.evidence import LINKED
from mmkg.scoring.scorers import SCORERS


def ranking(model: mmkg.Model, graph: mmkg.Graph) -> str:
    result = model.evaluate(graph)
    entity, baseline, judged = result["entity"], result["frequency_baseline"], result["classification"]
    rare = result["by_frequency"].get("0-10")
    return (
        f"MRR {entity['mrr']:.4f}, Hits@10 {entity['hits@10']:.4f}, MR {entity['mr']:.0f}, "
        f"relation Hits@1 {result['relation']['hits@1']:.4f}; by frequency {baseline['mrr']:.4f}, "
        f"{baseline['hits@10']:.4f}; {result['unscored']} unscored; accuracy {judged['accuracy']:.4f}, "
        f"calibration error {judged['calibration_error']:.4f}"
        + (f"; Hits@10 of rare relations {rare['hits@10']:.4f}" if rare else "")
    )


def entities(model: mmkg.Model, graph: mmkg.Graph) -> str:
    started, entity = time.perf_counter(), model.evaluate(graph, only="entity")["entity"]
    ranked = f"ranked in {time.perf_counter() - started:.1f} s"
    return f"MRR {entity['mrr']:.4f}, Hits@10 {entity['hits@10']:.4f}, {ranked}, dim {model.options.dim}"


def typing(model: mmkg.Model, graph: mmkg.Graph) -> str:
    result = model.types(graph)
    parts = {"typing": result, "zero-shot typing": result["zero_shot"]}
    return "; ".join(
        f"{name} MAP {part['map']:.4f}, BOW {part['bow']['map']:.4f}" for name, part in parts.items() if part
    )


def evidence(model: mmkg.Model, graph: mmkg.Graph) -> str:
    """A split may keep its test pairs unlinked in train, so the gain is also given without that clue."""
    entity = model.evaluate(graph, only="entity")["entity"]
    model._embeddings.bonus_weights["paths.entity"][:, LINKED] = 0
    unlinked = model.evaluate(graph, only="entity")["entity"]["mrr"]
    return f"MRR {entity['without_evidence']['mrr']:.4f}, with paths {entity['mrr']:.4f}, without links {unlinked:.4f}"


def extraction(model: mmkg.Model, graph: mmkg.Graph) -> str:
    lines = []
    for form in ("learned", "sum", "bonus"):
        result = model.extract(graph, fusion=form)
        for part in (result, result["both_in_graph"]):
            figures = {key: {k: v and round(v, 3) for k, v in part[key].items()} for key in ("auc", "p@100", "p@300")}
            lines.append(f"{form}, {part['pairs']} pairs: {figures}")
    return "\n".join(lines)


class Row(NamedTuple):
    graph: str
    options: dict[str, Any]
    measures: tuple[Callable[[mmkg.Model, mmkg.Graph], str], ...] = (ranking,)


STRUCTURE, TEXT, TYPES = ({"views": views} for views in ("structure", "structure,text", "structure,types"))
IMAGES, NO_SUBGROUP = {"views": "structure,images"}, {"exclude_relation": "in_subgroup"}
QUICK, BEST = {"effort": "quick"}, {"effort": "best"}
ROWS = {
    "fb237": Row("FB15k-237", STRUCTURE),
    "fb237-text": Row("FB15k-237", TEXT),
    "fb237-add": Row("FB15k-237", TEXT | {"epochs": 0.1, "fusion_epochs": 0.1, "fusion": "residual"}, (adding,)),
    "fb237-best": Row("FB15k-237", STRUCTURE | BEST | {"evidence": "none"}),
    "fb237-best-all": Row("FB15k-237", BEST),
    "fb237-warm": Row("FB15k-237", STRUCTURE, ()),
    "fb237-new": Row("FB15k-237-inductive", TEXT, (ranking, with_links, typing)),
    "wn18rr": Row("WN18RR", STRUCTURE),
    "wn18rr-text": Row("WN18RR", TEXT),
    "wn18rr-new": Row("WN18RR-inductive", TEXT, (ranking, with_links)),
    "fb20k": Row("FB20K", TEXT, (ranking, typing)),
    "fb20k-best": Row("FB20K", TEXT | BEST, (ranking, typing)),
    "fb15k-plus": Row("FB15k-plus", STRUCTURE | QUICK),
    "emoji-new": Row("Emoji-inductive", IMAGES),
    "fb237-paths": Row("FB15k-237", STRUCTURE | {"evidence": "paths"}, (evidence,)),
    "wn18rr-paths": Row("WN18RR", STRUCTURE | {"evidence": "paths"}, (evidence,)),
    "nyt": Row("NYT10-subset", {}, (extraction,)),
    "kinship": Row("Kinship", STRUCTURE),
    "umls": Row("UMLS", STRUCTURE),
    "codex-s": Row("CoDEx-S", STRUCTURE),
}
for suffix, views in {"": STRUCTURE, "-text": TEXT, "-images": IMAGES, "-types": TYPES}.items():
    ROWS[f"emoji{suffix}"] = Row("Emoji", views | NO_SUBGROUP)  # the types give that relation away
    ROWS[f"imagenet{suffix}"] = Row("WordNet-ImageNet1k", views)
    if views != IMAGES:
        ROWS[f"fb237-quick{suffix}"] = Row("FB15k-237", views | QUICK)
        ROWS[f"wn18rr-quick{suffix}"] = Row("WN18RR", views | QUICK)
for scorer in SCORERS:
    ROWS[f"codex-s-{scorer}"] = Row("CoDEx-S", STRUCTURE | QUICK | {"scorer": scorer}, (entities,))
for scorer in ("transe", "transh", "transd", "transr", "rescal", "rotate"):
    ROWS[f"fb237-{scorer}"] = Row("FB15k-237", STRUCTURE | {"scorer": scorer}, (entities,))
    ROWS[f"fb237-quick-{scorer}"] = Row("FB15k-237", STRUCTURE | QUICK | {"scorer": scorer}, (entities,))


def measure(data: Path, row: Row, device: str) -> Iterator[str]:
    graph, options = mmkg.Graph.read(data / row.graph), row.options | {"device": device}
    if not row.measures:
        yield warm_start(graph, **options)
        return
    model = mmkg.train(without_test(graph) if with_links in row.measures else graph, **options)
    yield f"steps {model.record['seconds']:.1f} s of {model.record['total_seconds']:.1f} s"
    if row.graph == "FB20K":  # it trains on FB15k, whose typing split thus applies
        fb15k = mmkg.Graph.read(data / "FB15k")
        graph = with_test_of(fb15k, data / "FB20K", typing_train=fb15k.typing_train, typing_test=fb15k.typing_test)
    yield from (one(model, graph) for one in row.measures)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark quality", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds a folder for each graph")
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    for name in given.rows or ROWS:
        for line in measure(given.data, ROWS[name], given.device):
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
