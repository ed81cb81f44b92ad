"""Commands that make a model and measure it."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import mmkg
from mmkg.cli.graphs import is_demo, read_graph
from mmkg.cli.output import evaluation_text, show
from mmkg.cli.parameters import (
    GRAPH_OPTIONS,
    Device,
    GraphPath,
    Json,
    ModelPath,
    TypeConstraint,
    View,
    graph_options,
    training_options,
    with_keywords,
)

log = logging.getLogger("mmkg")


@with_keywords(training_options(), graph_options())
def train(
    graph: GraphPath,
    out: Annotated[Path, Option(help="The model's folder.", show_default=False)],
    config: Annotated[Path | None, Option(help="A TOML file of options. Typed options win.")] = None,
    start: Annotated[Path | None, Option("--from", help="A model of the graph before it grew, to go on from.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the unfinished run of --out, or say why not.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Train a model on a graph and all the side information that it has.

    Example: mmkg train my-graph/ --out model --effort quick
    """
    from mmkg import demo

    read = read_graph(graph, {name: options.pop(name) for name in GRAPH_OPTIONS}, quietly=True)  # training says it
    if is_demo(graph) and not config and not start:
        options = demo.with_defaults(options)
    try:
        model = mmkg.train(read, out=out, config=config, start=start, resume=resume, **options)
    except mmkg.Interrupted as stop:
        raise Exit(128 + stop.signal_number) from None
    if os.environ.get("RANK", "0") != "0" and "WORLD_SIZE" in os.environ:  # under torchrun, the first rank speaks
        return
    record = model.record
    log.info(f"Saved {out}: {record['seconds']:.1f} s of training steps, {record['total_seconds']:.1f} s in all")
    if json:
        show(record | {"options": vars(model.options)}, True, str)
    elif is_demo(graph):
        print(f"\n{demo.showcase(model, read)}")


@with_keywords(training_options(), graph_options())
def tune(
    graph: GraphPath,
    out: Annotated[Path, Option(help="A .toml file, for train --config.", show_default=False)],
    budget: Annotated[float, Option(help="Seconds to search for.")] = 600,
    trials: Annotated[int | None, Option(help="Stop after this many more.")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of options that stay fixed, as typed ones do.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Search for the options that do best on valid. The same command goes on with the search.

    Example: mmkg tune my-graph/ --out best.toml --budget 600 --effort quick
    """
    read = read_graph(graph, {name: options.pop(name) for name in GRAPH_OPTIONS})
    result = mmkg.tune(read, out=out, budget=budget, trials=trials, config=config, **options)
    summary = "Wrote {out}: valid MRR {valid_mrr:.4f}, against {default_valid_mrr:.4f} by default. Trials: {trials}."
    show(result, json, summary.format_map)


@with_keywords(graph_options())
def evaluate(
    model: ModelPath,
    graph: GraphPath,
    view: View = "all",
    split: Annotated[str, Option(help="test or valid.")] = "test",
    only: Annotated[str | None, Option(help="Measure only entity, relation, classification or attribute.")] = None,
    type_constraint: TypeConstraint = False,
    device: Device = "auto",
    json: Json = False,
    **files: Any,
) -> None:
    """Rank the test triples: filtered MRR, mean rank, Hits@k and accuracy.

    Example: mmkg evaluate model my-graph/ --view text
    """
    loaded = mmkg.load(model, device=device)
    result = loaded.evaluate(
        read_graph(graph, files), view=view, split=split, only=only, type_constraint=type_constraint
    )
    show(result, json, evaluation_text)
