"""Commands that ask a model."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mmkg
from mmkg.cli.graphs import is_demo
from mmkg.cli.output import show_rows
from mmkg.cli.parameters import (
    Device,
    Explain,
    FactsOut,
    Json,
    ModelPath,
    Top,
    Type,
    TypeConstraint,
    View,
    new_entity,
    new_entity_options,
    with_keywords,
)

log = logging.getLogger("mmkg")


@with_keywords(new_entity_options())
def predict(
    model: ModelPath,
    head: Annotated[str | None, Option(help="A label, or a name that only one entity has.")] = None,
    relation: Annotated[str | None, Option(help="A relation's label.")] = None,
    tail: Annotated[str | None, Option(help="A label, or a name that only one entity has.")] = None,
    queries: Annotated[Path | None, Option(help="A table of head, relation, tail, with one `?` in each row.")] = None,
    attribute: Annotated[str | None, Option(help="List the head's likeliest values of this attribute.")] = None,
    top: Top = 10,
    candidates: Annotated[Path | None, Option(help="A file of the labels that may be answers, one a line.")] = None,
    type: Type = None,
    type_constraint: TypeConstraint = False,
    include_known: Annotated[bool, Option("--include-known", help="Also list triples that the graph has.")] = False,
    view: View = "all",
    explain: Explain = False,
    out: FactsOut = None,
    device: Device = "auto",
    json: Json = False,
    **new: Any,
) -> None:
    """Given two of head, relation and tail, list the best new choices for the third. A new entity may be the head.

    Example: mmkg predict model --head Portugal --relation borders --include-known
    """
    from mmkg_datasets.outputs import check_facts_file, write_facts

    if out:
        check_facts_file(out, [queries, candidates])
    answers = mmkg.load(model, device=device).predict(
        head,
        relation,
        tail,
        queries=queries,
        attribute=attribute,
        explain=explain,
        top=top,
        candidates=candidates,
        type=type,
        type_constraint=type_constraint,
        include_known=include_known,
        view=view,
        **new_entity(**new),
    )
    if out:
        write_facts(answers, out)
    show_rows(answers, json)
    if "probability" in answers and attribute is None:
        _state_share(0.5)


def check(
    model: ModelPath,
    triples: Annotated[
        str | None, Argument(help="A table of triples, or a graph. Default: the model's own.", show_default=False)
    ] = None,
    top: Annotated[int | None, Option(help="List only this many, the likeliest errors. For a graph: 20.")] = None,
    false_share: Annotated[float, Option(help="The share of such triples that you expect to be false.")] = 0.5,
    explain: Explain = False,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Say how likely each triple is true, or list a graph's likeliest errors.

    Example: mmkg check model claims.tsv
    """
    asked = mmkg.demo_graph() if triples and is_demo(triples) else triples
    rows = mmkg.load(model, device=device).check(asked, top=top, false_share=false_share, explain=explain)
    show_rows(rows, json)
    if rows["probability"].notna().any():
        _state_share(false_share)


@with_keywords(new_entity_options())
def similar(
    model: ModelPath,
    entity: Annotated[str | None, Argument(help="A label or a name.", show_default=False)] = None,
    plus: Annotated[list[str] | None, Option(help="Add this entity's vector. May be repeated.")] = None,
    minus: Annotated[list[str] | None, Option(help="Subtract this entity's vector. May be repeated.")] = None,
    top: Top = 10,
    type: Type = None,
    view: View = "all",
    device: Device = "auto",
    json: Json = False,
    **new: Any,
) -> None:
    """List the entities nearest to one, to a sentence or a picture, or to an analogy.

    Example: mmkg similar model Portugal --minus Europe --plus Africa
    """
    rows = mmkg.load(model, device=device).similar(
        entity, plus=plus or (), minus=minus or (), top=top, type=type, view=view, **new_entity(**new)
    )
    show_rows(rows, json)


def _state_share(false_share: float) -> None:
    log.info(f"Probabilities assume that {false_share * 100:g}% of such triples are false.")
