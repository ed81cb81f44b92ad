"""The report's charts, as Plotly's JSON. Plotly reads markup in any text, so users' text is escaped."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

Chart = dict[str, Any]
Results = Mapping[str, dict[str, Any]]
"""By model."""

_GREY = "#b4bac6"
_RELATIONS_SHOWN = 20
_GUIDE = {"mode": "lines", "line": {"color": _GREY, "dash": "dot"}, "hoverinfo": "skip"}


def _chart(title: str, traces: Sequence[dict[str, Any]], x: Any, y: Any, **layout: Any) -> Chart:
    axes = {
        name: axis if isinstance(axis, dict) else {"title": {"text": axis}}
        for name, axis in (("xaxis", x), ("yaxis", y))
    }
    return {"title": title, "data": list(traces), "layout": axes | {"showlegend": len(traces) > 1} | layout}


def _line(name: str, x: Any, y: Any, **more: Any) -> dict[str, Any]:
    return {"name": escape(name, quote=False), "x": list(x), "y": list(y), "mode": "lines", **more}


def _bars(title: str, labels: Sequence[str], series: Mapping[str, Sequence[Any]], measure: str) -> Chart:
    """Lying bars, so that labels can be long. The baseline is grey."""
    traces = [
        {"type": "bar", "orientation": "h", "name": escape(name, quote=False), "x": list(values)}
        | {"y": list(range(len(labels))), "hovertext": [escape(label, quote=False) for label in labels]}
        | {"hoverinfo": "text+name", "texttemplate": "%{x:.3f}", "textposition": "outside", "cliponaxis": False}
        | ({"marker": {"color": _GREY}} if name.endswith("baseline") else {})
        for name, values in series.items()
    ]
    ticks = [escape(label if len(label) <= 28 else "…" + label[-27:], quote=False) for label in labels]
    y = {"tickvals": list(range(len(labels))), "ticktext": ticks, "autorange": "reversed", "showgrid": False}
    return _chart(title, traces, measure, y | {"zeroline": False}, height=110 + len(labels) * (12 + 15 * len(series)))


def long_tail(title: str, counts: np.ndarray, noun: str) -> Chart:
    ordered = np.sort(counts[counts > 0])[::-1]
    ranks = np.unique(np.geomspace(1, len(ordered), 300).round().astype(int))
    trace = _line("triples", ranks.tolist(), ordered[ranks - 1].tolist(), fill="tozeroy")
    x, y = (
        {"type": "log", "dtick": 1, "title": {"text": text}} for text in (f"{noun}, most frequent first", "triples")
    )
    return _chart(title, [trace], x, y)


def learning(records: Results) -> list[Chart]:
    charts = []
    for key, title in (("mrr", "Valid MRR"), ("loss", "Loss of a triple")):
        traces = []
        for model, record in records.items():
            points = [point for point in record["history"] if point[key] is not None]
            for stage in dict.fromkeys(point["stage"] for point in points):
                own = [point for point in points if point["stage"] == stage]
                x, name = (
                    [point.get("seconds", point["step"]) for point in own],
                    f"{model}: " * (len(records) > 1) + stage,
                )
                traces.append(_line(name, x, [point[key] for point in own], mode="lines+markers"))
        timed = all("seconds" in point for record in records.values() for point in record["history"])
        charts += [_chart(title, traces, "seconds of training" if timed else "step", "")] * bool(traces)
    return charts


def groups(results: Results) -> list[Chart]:
    titles = {
        "by_kind": "By kind of relation",
        "by_frequency": "By the relation's training triples",
        "by_zero_shot": "By head and tail: e was trained on, d is new",
        "by_relation": "By relation, for the most frequent",
    }
    charts, first = [], next(iter(results.values()))
    for key, title in titles.items():
        if (names := list(first[key])[:_RELATIONS_SHOWN]) != ["e-e"]:
            series = {model: [own[key].get(name, {}).get("mrr") for name in names] for model, own in results.items()}
            series["frequency baseline"] = [first[key][name]["frequency_baseline"]["mrr"] for name in names]
            charts.append(_bars(title, [f"{name} ({first[key][name]['triples']:,})" for name in names], series, "MRR"))
    return charts


def views(records: Results) -> list[Chart]:
    rows = {model: {row["view"]: row for row in record.get("views", ())} for model, record in records.items()}
    names = list(dict.fromkeys(name for own in rows.values() for name in own))
    if len(names) < 2:
        return []
    measures = {"valid_mrr": ("MRR on valid, with that view", "MRR"), "coverage": ("Entities that have it", "share")}
    return [
        _bars(
            title, names, {model: [own.get(name, {}).get(key) for name in names] for model, own in rows.items()}, unit
        )
        for key, (title, unit) in measures.items()
    ]


def calibration(results: Results) -> list[Chart]:
    traces = [
        _line(
            model, *([row[key] for row in found["bins"]] for key in ("probability", "true_share")), mode="lines+markers"
        )
        for model, result in results.items()
        if (found := result.get("classification"))
    ]
    guide = _line("perfect", [0, 1], [0, 1], **_GUIDE)
    return [_chart("Are the probabilities true?", [*traces, guide], "probability", "share that is true")] * bool(traces)


def typing(model: str, found: dict[str, Any]) -> list[Chart]:
    rows, title = found["per_type"][:_RELATIONS_SHOWN], f"{model}: typing, MAP {found['map']:.3f}"
    series = {name.replace("_", " "): [row[name] for row in rows] for name in ("average_precision", "f1")}
    return [_bars(title, [f"{row['type']} ({row['entities']:,})" for row in rows], series, "")]


def extraction(model: str, found: dict[str, Any]) -> list[Chart]:
    traces = [
        _line(f"{name}, AUC {found['auc'][name]:.3f}", curve["recall"], curve["precision"])
        for name, curve in found["curve"].items()
    ]
    return [
        _chart(f"{model}: relation extraction on {found['pairs']:,} pairs", traces, "recall", "precision", height=400)
    ]
