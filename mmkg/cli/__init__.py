"""The `mmkg` command. Each of its commands is a few lines over the Python call of the same name."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from mmkg.cli.entities import add, embed, types
from mmkg.cli.facts import extract, rules
from mmkg.cli.graphs import convert, inspect
from mmkg.cli.models import evaluate, train, tune
from mmkg.cli.outlets import export, report, serve
from mmkg.cli.queries import check, predict, similar
from mmkg_datasets.errors import InputError
from mmkg_encoders.errors import EncoderError

app = Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Make a model": (inspect, convert, train, tune, evaluate),
    "Ask it": (predict, check, similar, types, rules, extract),
    "New entities": (embed, add),
    "See and share": (report, serve, export),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mmkg {version('mmkg')}")
        raise Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print it.")] = False,
) -> None:
    """Knowledge graph embeddings that fuse triples with descriptions, pictures, types, attributes and paths.

    Start with: mmkg train demo --out model
    """


def _spare_the_last_collection() -> None:
    """It would walk all of torch before the process ends. Triton reports leaks if it is left out."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    atexit.register(_spare_the_last_collection)
    try:
        app(prog_name="mmkg")
    except (InputError, EncoderError, OSError) as error:
        sys.exit(f"Error: {error}")
