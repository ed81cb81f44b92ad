"""Commands about a graph alone, and how every command reads one."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mmkg
from mmkg.cli.output import profile_text, show
from mmkg.cli.parameters import (
    GraphPath,
    Json,
    graph_options,
    with_keywords,
)

log = logging.getLogger("mmkg")


@with_keywords(graph_options())
def inspect(graph: GraphPath, json: Json = False, **files: Any) -> None:
    """Show what was read: size, coverage, shape and leakage.

    Example: mmkg inspect my-graph/
    """
    show(mmkg.inspect(read_graph(graph, files)), json, profile_text)


@with_keywords(graph_options())
def convert(
    graph: GraphPath,
    out: Annotated[Path, Option(help="A new folder.", show_default=False)],
    json: Json = False,
    **files: Any,
) -> None:
    """Write a graph of any format or published layout in mmkg's own.

    Example: mmkg convert dump.ttl --out my-graph/ --language fr
    """
    read_graph(graph, files).save(out)
    names = sorted(path.name for path in out.expanduser().iterdir())
    show({"out": str(out), "files": names}, json, lambda _: f"Wrote {', '.join(names)} to {out}")


def is_demo(graph: str) -> bool:
    return graph == "demo" and (not Path(graph).exists() or Path(graph, "model.json").exists())


def read_graph(graph: str, files: dict[str, Any], quietly: bool = False) -> mmkg.Graph:
    read = mmkg.demo_graph(**files) if is_demo(graph) else mmkg.Graph.read(graph, **files)
    for line in () if quietly else read.summary:
        log.info(line)
    return read
