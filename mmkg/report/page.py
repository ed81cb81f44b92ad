"""Measures the models, and fills the page."""

import logging
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment
from plotly.offline import get_plotlyjs

from mmkg.model.embeddings import ALL, Embeddings
from mmkg.report import charts
from mmkg.report.entities import attention_gallery, entity_map
from mmkg.tasks.evaluate import NothingToMeasure, evaluate
from mmkg_datasets.graph import Graph
from mmkg_datasets.outputs import replacing
from mmkg_datasets.profile import profile
from mmkg_datasets.triples import degrees, distinct

log = logging.getLogger("mmkg")

_RESAMPLES = 1000


def write_report(
    models: Mapping[str, Embeddings], graph: Graph, extractions: charts.Results, title: str, out: Path
) -> dict[str, Any]:
    results, notes = {}, []
    for name, model in models.items():
        try:
            results[name] = evaluate(model, graph, ALL, "test", False, None, detailed=True)
        except NothingToMeasure as error:
            notes.append(f"{name}: {error}")
    comparison, common = compare({name: result.pop("reciprocal_ranks") for name, result in results.items()})
    first, records = next(iter(models.values())), {name: model.record for name, model in models.items()}
    triples = distinct(graph.train, graph.valid, graph.test)
    typed = {name: record["typing"] for name, record in records.items() if record.get("typing")}
    sections = {
        "results": charts.groups(results) if results else [],
        "views": charts.views(records),
        "training": charts.learning(records),
        "calibration": charts.calibration(results),
        "typing": [chart for name, found in typed.items() for chart in charts.typing(name, found)],
        "extraction": [chart for name, found in extractions.items() for chart in charts.extraction(name, found)],
        "data": [
            charts.long_tail("Triples of an entity", degrees(triples, len(graph.entities)), "entities"),
            charts.long_tail("Triples of a relation", np.bincount(triples[:, 1]), "relations"),
        ],
    }
    own = files("mmkg.report")
    page = Environment(autoescape=True).from_string((own / "page.html").read_text("utf-8"))
    text = page.render(
        title=title,
        models=models,
        results=results,
        comparison=comparison,
        common=common,
        notes=notes,
        profile=profile(graph),
        sections=sections,
        map=entity_map(first, graph),
        gallery=attention_gallery(first),
        style=(own / "page.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), (own / "page.js").read_text("utf-8")],
    )
    with replacing(out) as new:
        new.write_text(text, "utf-8")
    return {"out": str(out), "bytes": out.expanduser().stat().st_size, "models": comparison}


def compare(reciprocal_ranks: Mapping[str, pd.Series]) -> tuple[dict[str, Any], int]:
    """Each model's MRR and its gain over the first, on the triples that all were tested on; and their number.

    The 95% intervals are a bootstrap over those triples, with the same draws for every model.
    """
    if not reciprocal_ranks or not len(both := pd.concat(reciprocal_ranks, axis=1, join="inner")):
        return {}, 0
    values, random = both.to_numpy(), np.random.default_rng(0)
    means = np.stack([values[random.integers(len(values), size=len(values))].mean(0) for _ in range(_RESAMPLES)])
    rows = {}
    for place, name in enumerate(reciprocal_ranks):
        own, gains = (np.quantile(x, [0.025, 0.975]).tolist() for x in (means[:, place], means[:, place] - means[:, 0]))
        mrr, gain = values[:, place].mean().item(), (values[:, place] - values[:, 0]).mean().item()
        rows[name] = {"mrr": mrr, "interval": own, "gain": gain, "gain_interval": gains}
    return rows, len(values)
