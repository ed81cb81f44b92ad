"""Commands that take a model's results to a browser, or to another tool."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mmkg
from mmkg.cli.graphs import read_graph
from mmkg.cli.output import show
from mmkg.cli.parameters import Device, GraphPath, Json, ModelPath, Scores, Top, View, graph_options, with_keywords
from mmkg.extras import need
from mmkg_datasets.errors import counted


@with_keywords(graph_options())
def report(
    models: Annotated[list[Path], Argument(help="One model, or several to compare.", show_default=False)],
    graph: GraphPath,
    out: Annotated[Path, Option(help="An .html file.", show_default=False)],
    scores: Scores = None,
    device: Device = "auto",
    json: Json = False,
    **files: Any,
) -> None:
    """Write one HTML file with the results, a map of the entities and the data's profile.

    Example: mmkg report model my-graph/ --out report.html
    """
    need("report")
    names = [path.resolve().name for path in models]
    names = names if len(set(names)) == len(names) else list(map(str, models))
    loaded = {name: mmkg.load(path, device=device) for name, path in zip(names, models, strict=True)}
    result = loaded.pop(names[0]).report(
        read_graph(graph, files),
        out=out,
        compare=loaded,
        name=names[0],
        title=Path(graph).resolve().name,
        scores=scores,
    )
    show(result, json, lambda _: f"Wrote {out} ({result['bytes'] / 1e6:.1f} MB)")


def serve(
    model: ModelPath,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any that is free.")] = 8000,
    allow_host: Annotated[list[str] | None, Option(help="A further name to answer to. May be repeated.")] = None,
    device: Device = "auto",
) -> None:
    """Serve the explorer and the JSON API.

    Example: mmkg serve model --port 8000
    """
    need("serve")
    mmkg.serve(mmkg.load(model, device=device), host, port, allow_host or ())


def export(
    model: ModelPath,
    out: Annotated[Path, Option(help="A file, or a new folder for projector and openke.", show_default=False)],
    format: Annotated[
        str | None, Option(help="word2vec, word2vec-binary, npz, parquet, projector or openke. Default: by the suffix.")
    ] = None,
    view: View = "all",
    queries: Annotated[
        Path | None, Option(help="Queries as for predict. Writes their vectors to .npz, or else their answers.")
    ] = None,
    top: Top = 10,
    json: Json = False,
) -> None:
    """Write the vectors for another tool; or, for some queries, their vectors or their predicted facts.

    Example: mmkg export model --out vectors.parquet --view text
    """
    result = mmkg.load(model, device="cpu").export(out, format=format, view=view, queries=queries, top=top)
    size = counted(result["facts"], "fact") if "facts" in result else counted(result["entities"], "vector")
    metric = f", for the metric {result['metric']}" if "metric" in result else ""
    show(result, json, lambda _: f"Wrote {size} to {out}{metric}")
