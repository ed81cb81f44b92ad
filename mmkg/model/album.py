"""The descriptions and thumbnails that a model keeps, to show beside its answers."""

import io
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmkg.model.views import View
from mmkg_datasets.side import SideInformation
from mmkg_encoders.errors import EncoderError
from mmkg_encoders.pictures import read_picture

THUMBNAIL_SIDE = 112
_LONGEST_DESCRIPTION = 1000  # characters
_DESCRIPTION, _UNWEIGHED = -2.0, -1.0


class Picture(NamedTuple):
    number: int
    file: str
    attention: float | None
    jpeg: bytes


def thumbnails(paths: Sequence[Path], side: int = THUMBNAIL_SIDE) -> list[bytes | None]:
    """As JPEG, with none of the file's metadata. None for a picture that cannot be read."""

    def thumbnail(path: Path) -> bytes | None:
        try:
            read_picture(path, side).save(content := io.BytesIO(), "JPEG", quality=80, optimize=True)
        except EncoderError:
            return None
        return content.getvalue()

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(thumbnail, paths))


@dataclass
class Album:
    """Items of bytes, end to end: a description, or a picture's file name, a zero and its thumbnail."""

    entities: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    attention: Tensor = field(default_factory=lambda: torch.empty(0))
    ends: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    content: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.uint8))

    @classmethod
    def of(cls, labels: Sequence[str], side: SideInformation, views: Mapping[str, View]) -> Album:
        """Only of what the views read."""
        items, texts, images = (
            [],
            side.descriptions if "text" in views else {},
            side.images if "images" in views else {},
        )
        for entity, label in enumerate(labels if texts else ()):
            if text := texts.get(label):
                cut = text[:_LONGEST_DESCRIPTION] + "…" * (len(text) > _LONGEST_DESCRIPTION)
                items.append((entity, _DESCRIPTION, cut.encode(errors="replace")))
        listed = [
            (entity, path) for entity, label in enumerate(labels if images else ()) for path in images.get(label, ())
        ]
        made = [
            (*one, jpeg) for one, jpeg in zip(listed, thumbnails([path for _, path in listed]), strict=True) if jpeg
        ]
        weights = views["images"].attention if made else None
        shares = weights.tolist() if weights is not None and len(weights) == len(made) else [_UNWEIGHED] * len(made)
        for (entity, path, jpeg), share in zip(made, shares, strict=True):
            items.append((entity, share, path.name.encode(errors="replace") + b"\0" + jpeg))
        if not items:
            return cls()
        entities, attention, blobs = zip(*items, strict=True)
        content = torch.from_numpy(np.frombuffer(bytearray().join(blobs), np.uint8))
        return cls(
            torch.tensor(entities), torch.tensor(attention), torch.tensor(list(map(len, blobs))).cumsum(0), content
        )

    def joined(self, other: Album, places: Tensor) -> Album:
        """`places` has the new id of each of the other's entities."""
        if not len(other.entities):
            return self
        more = places.cpu()[other.entities], other.attention, other.ends + len(self.content), other.content
        return Album(*map(torch.cat, zip(vars(self).values(), more, strict=True)))

    def description(self, entity: int) -> str:
        return "".join(blob.decode(errors="replace") for share, blob in self._items(entity) if share == _DESCRIPTION)

    def pictures(self, entity: int) -> list[Picture]:
        items = [(share, blob.split(b"\0", 1)) for share, blob in self._items(entity) if share != _DESCRIPTION]
        return [
            Picture(number, name.decode(errors="replace"), None if share == _UNWEIGHED else share, jpeg)
            for number, (share, (name, jpeg)) in enumerate(items)
        ]

    def _items(self, entity: int) -> list[tuple[float, bytes]]:
        ends, content = self.ends.numpy(), self.content.numpy()
        found = np.flatnonzero(self.entities.numpy() == entity)
        return [(self.attention[i].item(), content[ends[i - 1] if i else 0 : ends[i]].tobytes()) for i in found]
