"""Commands that find what a graph implies, or what a text adds to it."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mmkg
from mmkg.cli.graphs import read_graph
from mmkg.cli.output import extraction_text, show
from mmkg.cli.parameters import Device, FactsOut, GraphPath, Json, ModelPath, Scores, Top, graph_options, with_keywords
from mmkg.text import records, table
from mmkg_datasets.errors import counted

log = logging.getLogger("mmkg")


def rules(
    model: ModelPath,
    relation: Annotated[str | None, Option(help="Only the rules that imply this relation.")] = None,
    top: Top = 20,
    min_confidence: Annotated[float, Option(help="From 0 to 1.")] = 0.0,
    min_support: Annotated[int, Option(help="The fewest triples that a rule must explain.")] = 2,
    json: Json = False,
) -> None:
    """List the rules that the training triples follow, with support and confidence.

    Example: mmkg rules model --relation in_continent
    """
    loaded = mmkg.load(model, device="cpu")
    rows = loaded.rules(relation, top=top, min_confidence=min_confidence, min_support=min_support)
    show(records(rows), json, lambda _: table(records(rows[["confidence", "support", "rule"]])))


@with_keywords(graph_options())
def extract(
    model: ModelPath,
    graph: GraphPath,
    scores: Scores = None,
    sentences: Annotated[Path | None, Option(help="Further sentences, to list the facts of these alone.")] = None,
    fusion: Annotated[str, Option(help="learned, sum or bonus.")] = "learned",
    text_encoder: Annotated[str, Option(help="sm2r, cbow, cnn, or a Hugging Face name or folder.")] = "sm2r",
    min_probability: Annotated[float, Option(help="Leave out less likely facts.")] = 0.5,
    out: FactsOut = None,
    device: Device = "auto",
    json: Json = False,
    **files: Any,
) -> None:
    """Find new facts in sentences, or among your extractor's, by fusing its scores with the graph's.

    Example: mmkg extract model my-graph/ --scores extracted.tsv --out new-facts.tsv
    """
    from mmkg_datasets.outputs import check_facts_file, write_facts

    if out:
        check_facts_file(out, [scores, sentences, *files.values()], graph)
    result = mmkg.load(model, device=device).extract(
        read_graph(graph, files),
        scores=scores,
        sentences=sentences,
        fusion=fusion,
        text_encoder=text_encoder,
        min_probability=min_probability,
    )
    if out:
        write_facts(result["facts"], out)
        log.info(f"Wrote {counted(len(result['facts']), 'fact')} to {out}")
    show(result | {"facts": records(result["facts"])}, json, extraction_text)
