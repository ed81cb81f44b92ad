"""What a request may hold. Nothing in it is ever a path, and everything has a limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from mmkg_datasets.errors import InputError
from mmkg_encoders.errors import EncoderError
from mmkg_encoders.pictures import read_picture

MOST_BYTES = 16 << 20
MOST_ROWS, MOST_ANSWERS, MOST_EXPLAINED, MOST_NEW, MOST_PICTURES = 1000, 10_000, 200, 64, 64
MOST_PIXELS = 50_000_000

Label = Annotated[str, Field(max_length=2000)]
Labels = Annotated[list[Label], Field(max_length=MOST_ROWS)]
Top = Annotated[int, Field(ge=1, le=MOST_ROWS)]
Open = tuple[Label | None, Label | None, Label | None]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewEntity(Body):
    description: Annotated[str | None, Field(max_length=20_000)] = None
    images: Annotated[list[Base64Bytes], Field(max_length=10, description="Picture files, in base64.")] = []
    has_types: Labels = []
    has_attributes: Annotated[dict[Label, Label | float | Labels], Field(max_length=MOST_ROWS)] = {}
    links: Annotated[list[Open], Field(max_length=100, description="Triples with null in its place.")] = []


class Predict(NewEntity):
    model_config = ConfigDict(json_schema_extra={"examples": [{"head": "Portugal", "relation": "borders", "top": 5}]})

    head: Label | None = None
    relation: Label | None = None
    tail: Label | None = None
    attribute: Label | None = None
    queries: Annotated[list[Open] | None, Field(max_length=MOST_ROWS)] = None
    top: Top = 10
    candidates: Labels | None = None
    type: Label | None = None
    type_constraint: bool = False
    include_known: bool = False
    view: Label = "all"
    explain: bool = False


class Similar(NewEntity):
    model_config = ConfigDict(json_schema_extra={"examples": [{"entity": "Portugal", "top": 5}]})

    entity: Label | None = None
    plus: Labels = []
    minus: Labels = []
    top: Top = 10
    type: Label | None = None
    view: Label = "all"


class Types(NewEntity):
    model_config = ConfigDict(json_schema_extra={"examples": [{"description": "The money of an island state."}]})

    entities: Labels = []
    top: Top = 3


class Check(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"triples": [["Portugal", "borders", "Spain"]]}]})

    triples: Annotated[list[tuple[Label, Label, Label]], Field(min_length=1, max_length=MOST_ROWS)]
    false_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    explain: bool = False


class Embed(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"entities": {"Atlantis": {"description": "An island."}}}]}
    )

    entities: Annotated[dict[Label, NewEntity], Field(min_length=1, max_length=MOST_NEW)]


@contextmanager
def as_files(uploads: list[bytes]) -> Iterator[list[Path]]:
    """The encoders read files. These last as long as the request."""
    if len(uploads) > MOST_PICTURES:
        raise InputError(f"A request may have at most {MOST_PICTURES} pictures.")
    if not uploads:
        yield []
        return
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"picture {number}") for number in range(1, 1 + len(uploads))]
        for path, content in zip(paths, uploads, strict=True):
            path.write_bytes(content)
            try:
                read_picture(path, 8, MOST_PIXELS)
            except EncoderError:
                raise InputError(f"The {path.name} is unreadable, or has over {MOST_PIXELS:,} pixels.") from None
        yield paths


@contextmanager
def keywords(body: NewEntity) -> Iterator[dict[str, Any]]:
    """Those of the Python call."""
    with as_files(body.images) as paths:
        yield dict(body) | {"images": paths}
