"""The two ways to get a model."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmkg.api.model import Model, as_graph
from mmkg.model import storage
from mmkg.model.folder import Workshop
from mmkg.options import Options
from mmkg.plugins import Plugins
from mmkg.runtime import find_device
from mmkg_datasets.errors import InputError
from mmkg_datasets.graph import Graph
from mmkg_datasets.tables import FilePath


def train(
    graph: Graph | FilePath,
    *,
    out: FilePath | None = None,
    config: FilePath | None = None,
    start: Model | FilePath | None = None,
    resume: bool = False,
    callback: Callable[[dict[str, Any]], object] | None = None,
    **options: Any,
) -> Model:
    """Train on a graph and all its side information. The keywords are the options of `mmkg train`.

    `out` is checked before training and written after it, with checkpoints on the way. `resume` insists on going on
    from those, under the options of their run. `config` is a TOML file of options. `start` is a model of the graph
    before it grew. `scorer` and the encoders may be classes of your own. Ctrl-C raises `Interrupted`, with a model.
    `callback` is given each point of the learning curve: `stage`, `step`, `steps`, `seconds`, `loss` and `mrr`.
    """
    from mmkg.training.checkpoints import unfinished_options
    from mmkg.training.run import run
    from mmkg.training.stopping import Interrupted
    from mmkg.training.team import gathered
    from mmkg.training.warm import inherited

    if resume and out is None:
        raise InputError("resume needs out, the place of the unfinished run's model.")
    plugins = Plugins([start._embeddings.scorer_kind] if isinstance(start, Model) else ())
    options, earlier = plugins.named(options), None
    if start is not None:
        earlier = (
            start._embeddings if isinstance(start, Model) else storage.load(Path(start), find_device("cpu"), plugins)
        )
    workshop, device = (
        None if out is None else Workshop(Path(out)),
        Options.chosen(options, config).get("device", "auto"),
    )
    with gathered(device) as team, workshop if workshop and team.leads else nullcontext():
        defaults = inherited(earlier) if earlier else {}
        defaults |= unfinished_options(workshop.checkpoint) if workshop and resume else {}
        chosen = Options.gather(options, Path(config) if config else None, defaults)
        try:
            return Model(run(as_graph(graph), chosen, plugins, earlier, workshop, resume, callback, team))
        except Interrupted as stop:
            stop.model = Model(stop.model)
            raise


def load(folder: FilePath, *, device: str = "auto", plugins: Iterable[type] = ()) -> Model:
    """Open a saved model. A pretrained network is loaded only when new text or pictures arrive.

    `plugins` are the classes of your own that it was trained with, unless an installed package offers them.
    """
    return Model(storage.load(Path(folder), find_device(device), Plugins(plugins)))
