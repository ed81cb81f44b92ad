"""What the commands print."""

import json
from collections.abc import Callable, Iterator
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from mmkg.text import printable, records, table

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 15
_METRICS = ("mrr", "mr", "hits@1", "hits@3", "hits@10")
_GROUPS = {"by_kind": "relation kind", "by_frequency": "relation's triples", "by_zero_shot": "head-tail (d: new)"}


def show(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    print(json.dumps(result, indent=2) if as_json else as_text(result))


def show_rows(rows: pd.DataFrame, as_json: bool) -> None:
    show(records(rows), as_json, _explained if "evidence" in rows and len(rows) else table)


def _explained(rows: list[dict[str, Any]]) -> str:
    """The table, with each row's evidence under it."""
    title, *lines = table([{key: cell for key, cell in row.items() if key != "evidence"} for row in rows]).split("\n")
    shown = [title]
    for line, evidence in zip(lines, (row["evidence"] for row in rows), strict=True):
        notes = [f"path, confidence {one['confidence']:.2f}: {one['path']}" for one in evidence["paths"]]
        notes = notes or ["no path in the graph supports it"]
        notes.append("views: " + ", ".join(f"{name} {part:.2f}" for name, part in evidence["views"].items()))
        notes += [
            f"picture of {one['entity']}: {one['file']}, attention {one['attention']:.2f}"
            for one in evidence["pictures"]
        ]
        shown += [line, *(f"    {printable(note)}" for note in notes)]
    if not any(row["evidence"]["paths_in_score"] for row in rows):
        shown.append("\nThe paths are evidence from the graph. The model's scores do not use them.")
    return "\n".join(shown)


def extraction_text(result: dict[str, Any]) -> str:
    sections = []
    for title, part in (("all", result), ("both ends in the graph", result.get("both_in_graph"))):
        if part and part["auc"] and part["true_facts"]:
            measures = {"AUC": "auc", "P@100": "p@100", "P@200": "p@200", "P@300": "p@300"}
            rows = [{"score": name} | {m: part[key][name] for m, key in measures.items()} for name in part["auc"]]
            sections.append(f"{part['pairs']:,} pairs ({result['measured_on']}; {title}):\n{table(rows)}")
    if sections:
        sections[-1] += "\nThe control fuses the text with only the number of triples that each entity has."
    facts = [
        {side: row.get(f"{side}_name") or row[side] for side in ("head", "relation", "tail")}
        | {"probability": row["probability"], "sentence": shorten(row["sentence"] or "", 70, placeholder=" …")}
        for row in result["facts"]
    ]
    return "\n\n".join([*sections, _first_rows("New facts", facts)])


def typing_text(result: dict[str, Any]) -> str:
    return "\n\n".join(_typing_sections(result))


def _typing_sections(result: dict[str, Any]) -> Iterator[str]:
    views = ", ".join(result["views"])
    yield f"{result['types']:,} types, learned on {result['train_entities']:,} entities from {views}"
    parts = {"hidden types": result, "new entities": result["zero_shot"]}
    rows = [
        {"measured on": title, "entities": part["entities"], "features": features}
        | {"MAP": scores["map"], "micro F1": scores["micro_f1"], "macro F1": scores["macro_f1"]}
        for title, part in parts.items()
        if part and part["entities"]
        for features, scores in (("vectors", part), ("bag of words", part["bow"]))
        if scores
    ]
    lines = [table(rows) if rows else "Not measured: training hid the types of no entity."]
    if unscored := sum(part["unscored"] for part in parts.values() if part):
        lines.append(f"{unscored:,} of these entities have none of the views, and count as guesses.")
    for relation in result["spelled_out_by"]:
        lines.append(
            f"The relation {relation!r} spells out the types, so this score says little. "
            "Train with --exclude-relation to leave it out."
        )
    yield "\n".join(lines)
    for title, key in (("The most frequent types", "per_type"), ("Untyped entities", "predictions")):
        if result[key]:
            yield _first_rows(title, result[key])


def _first_rows(title: str, rows: list[dict[str, Any]]) -> str:
    more = f" (--json has all {len(rows):,} rows)" if len(rows) > _ROWS_SHOWN else ""
    return f"{title}{more}:\n{table(rows[:_ROWS_SHOWN])}"


def profile_text(profile: dict[str, Any]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key.replace('_', ' ')}: {cell(part)}" for key, part in value.items())
        return f"{round(value, 3):,}"

    shown = {
        key.replace("_", " "): cell(value)
        for key, value in profile.items()
        if key not in ("notices", "distribution", "attribute_like") and value is not None
    }
    sections = ["\n".join(f"{key:<24}{value}" for key, value in shown.items()), table(profile["distribution"])]
    if rows := profile["attribute_like"]:
        sections.append(_first_rows("Relations that behave like attributes, and may do better as such", rows))
    return "\n\n".join(sections)


def evaluation_text(result: dict[str, Any]) -> str:
    return "\n\n".join(_evaluation_sections(result))


def _accounts(result: dict[str, Any]) -> str:
    total = result["scored"] + result["unscored"]
    lines = [f"{total:,} {result['split']} triples, {result['candidates']:,} candidates, view {result['view']}"]
    for reason, count in result["unscored_reasons"].items():
        lines.append(f"{count:,} not scored, and counted as misses: {reason.replace('_', ' ')}")
    if result["excluded"]:
        lines.append(f"{result['excluded']:,} more are of relations that training excluded")
    return "\n".join(lines)


def _evaluation_sections(result: dict[str, Any]) -> Iterator[str]:
    if "scored" in result:
        yield _accounts(result)
    rows: list[tuple[str, Any]] = []
    for task in ("entity", "relation"):
        if ranked := result.get(task):
            rows += [(task, ranked), *((f"  {side}", ranked.get(side)) for side in ("head", "tail"))]
            rows += [("  scored only", result["unscored"] and ranked["scored_only"]), ("  unfiltered", ranked["raw"])]
            rows += [("  frequency baseline", task == "entity" and result["frequency_baseline"])]
            rows += [("  without evidence", ranked.get("without_evidence"))]
    for task in ("attribute", "numeric_attribute"):
        if ranked := result.get(task):
            rows += [(task.replace("_", " "), ranked), ("  without correlation", ranked["without_correlation"])]
            rows += [("  frequency baseline", ranked["frequency_baseline"])]
    if rows:
        yield table([{"predicting": name} | {key: row[key] for key in _METRICS} for name, row in rows if row])
    if found := result.get("classification"):
        yield (
            f"Triple classification: accuracy {found['accuracy']:.3f}, calibration error "
            f"{found['calibration_error']:.3f}, on {found['triples']:,} triples of which {found['false_share']:.0%} "
            f"are false ({found['negatives']})"
        )
    for key, title in _GROUPS.items():
        if list(result.get(key, ())) not in ([], ["e-e"]):
            yield table([{title: name} | _group_row(group) for name, group in result[key].items()])


def _group_row(group: dict[str, Any]) -> dict[str, Any]:
    sides = {f"{side} hits@10": group[side]["hits@10"] for side in ("head", "tail")}
    return {key: group[key] for key in ("triples", "mrr", "hits@10")} | sides
