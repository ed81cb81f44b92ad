"""Options that several commands share, and those that `Options` defines."""

import csv
import inspect
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Argument, Option

from mmkg.options import Options
from mmkg_datasets.errors import InputError

GraphPath = Annotated[
    str, Argument(help="A graph's folder, one file of triples or RDF, or `demo`.", show_default=False)
]
ModelPath = Annotated[Path, Argument(help="A folder that `train` wrote.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
View = Annotated[str, Option(help="all, partial, structure, text, images, types, attributes or features.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Top = Annotated[int, Option(help="How many to list.")]
Type = Annotated[str | None, Option("--type", help="List only entities of this type, or of one below it.")]
TypeConstraint = Annotated[
    bool, Option("--type-constraint", help="Rank the types that the relation expects before all others.")
]
Explain = Annotated[bool, Option("--explain", help="Add the evidence: paths, each view's part, and pictures.")]
FactsOut = Annotated[
    Path | None, Option("--out", help="Also write the facts: .tsv, .csv, .parquet, .jsonl or .nt.", show_default=False)
]
Scores = Annotated[Path | None, Option(help="Your extractor's table of head, relation, tail and score.")]
NewPath = Annotated[
    Path, Argument(help="A folder of new entities: their text, images, types, features or triples.", show_default=False)
]

_SIDE_FILES = ("names", "descriptions", "images", "types", "attributes", "numeric_attributes", "features")
_TASK_FILES = ("relation_types", "typing_train", "typing_test", "valid_negatives", "test_negatives")
_SENTENCE_FILES = ("sentences_train", "sentences_valid", "sentences_test")
NEW_FILES = (*_SIDE_FILES, "links")
_GRAPH_FILES = ("valid", "test", *_SIDE_FILES, *_TASK_FILES, "attributes_test", *_SENTENCE_FILES)
_READING = {
    "columns": "The order of the triples' columns, where no header says: head,tail,relation.",
    "language": "Which texts of an RDF graph to read. Default: en, or else the commonest.",
}
GRAPH_OPTIONS = (*_GRAPH_FILES, *_READING)


def with_keywords[Command: Callable[..., None]](*groups: Iterable[inspect.Parameter]) -> Callable[[Command], Command]:
    """Show Typer these options in place of a command's `**keywords`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
        command.__signature__ = signature.replace(parameters=own + [one for group in groups for one in group])  # type: ignore[attr-defined]
        return command

    return decorate


def file_options(names: Iterable[str]) -> list[inspect.Parameter]:
    return [_keyword(name, Path, f"Read the {name.replace('_', ' ')} from here.", "Files elsewhere") for name in names]


def graph_options() -> list[inspect.Parameter]:
    return [_keyword(name, str, text, "Reading") for name, text in _READING.items()] + file_options(_GRAPH_FILES)


def new_entity_options() -> list[inspect.Parameter]:
    return [
        _keyword(name, kind, text, "A new entity")
        for name, kind, text in [
            ("description", str, "Its text."),
            ("image", list[Path], "A picture of it. May be repeated."),
            ("has_type", list[str], "A type of it. May be repeated."),
            ("has_attribute", list[str], "An attribute of it, as NAME=VALUE. May be repeated."),
            ("link", list[str], "A triple as CSV, with ? in its place: '?,borders,Spain'. May be repeated."),
        ]
    ]


def new_entity(
    description: str | None, image: Any, has_type: Any, has_attribute: list[str] | None, link: list[str] | None
) -> dict[str, Any]:
    """Those options as the keywords of the Python call."""
    links = [[cell.strip() for cell in next(csv.reader([text], skipinitialspace=True))] for text in link or ()]
    if wrong := [text for text in has_attribute or () if "=" not in text]:
        raise InputError(f"An attribute is NAME=VALUE, not {wrong[0]!r}.")
    row: dict[str, list[str]] = {}
    for name, _, value in (text.partition("=") for text in has_attribute or ()):
        row.setdefault(name, []).append(value)
    return {"description": description, "images": image, "has_types": has_type, "has_attributes": row, "links": links}


def training_options() -> list[inspect.Parameter]:
    """All default to None, so that a TOML file or a recipe can fill what was not typed."""
    parameters = []
    for field in fields(Options):
        kind: Any = field.type
        if get_origin(kind) is tuple:
            kind = list[str] if field.name == "exclude_relation" else str
        elif get_origin(kind) not in (None, Literal):
            kind = get_args(kind)[0]
        default = f" Default: {field.default}." if field.default else ""
        parameters.append(_keyword(field.name, kind, field.metadata["help"] + default, field.metadata["group"]))
    return parameters


def _keyword(name: str, kind: Any, text: str, panel: str) -> inspect.Parameter:
    option = Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel=panel, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
