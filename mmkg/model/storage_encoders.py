"""Encoders in a model's folder. Opening one reads nothing but that folder and the hub's cache."""

import re
import shutil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmkg.model.folder import NETWORKS
from mmkg.plugins import Plugins
from mmkg_encoders.attributes import AttributeEncoder
from mmkg_encoders.base import Encoder
from mmkg_encoders.features import FeatureEncoder
from mmkg_encoders.frozen_text import network_files
from mmkg_encoders.images import ImageEncoder
from mmkg_encoders.text import CbowEncoder, CnnEncoder, PretrainedEncoder
from mmkg_encoders.types import TypeEncoder

_KINDS: dict[str, type[Encoder]] = {
    "attributes": AttributeEncoder,
    "cbow": CbowEncoder,
    "cnn": CnnEncoder,
    "features": FeatureEncoder,
    "images": ImageEncoder,
    "pretrained": PretrainedEncoder,
    "types": TypeEncoder,
}
_PLUGIN = "plug-in"  # the options name it
_PLACE_KEYS = {"pretrained": "name", "images": "weights"}  # where a network's settings hold a local path
_PLAIN_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def write_encoder(encoder: Encoder, folder: Path) -> dict[str, Any]:
    """What `read_encoder` needs beside the weights. A network from a local path is copied into the folder."""
    kind = next((name for name, known in _KINDS.items() if known is type(encoder)), _PLUGIN)
    settings, key = encoder.settings, _PLACE_KEYS.get(kind)
    if not key or not (source := Path(settings["network"][key] or "")).is_absolute():
        return {"kind": kind, "settings": settings}
    name = "text" if source.is_dir() else "images" + source.suffix
    place = folder / NETWORKS / name
    copies = (
        {file: place / file.relative_to(source) for file in network_files(source)}
        if source.is_dir()
        else {source: place}
    )
    for file, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return {"kind": kind, "settings": settings | {"network": settings["network"] | {key: None}}, "copy": name}


def read_encoder(
    saved: dict[str, Any], weights: dict[str, Tensor], folder: Path, name: str, plugins: Plugins
) -> Encoder:
    kind, settings = saved["kind"], saved["settings"]
    if key := _PLACE_KEYS.get(kind):
        network = settings["network"]
        names = [name for name in (network["name"], saved.get("copy")) if name is not None]
        is_plain = all(map(_PLAIN_NAME.fullmatch, names)) and re.fullmatch("[0-9a-f]+", network["revision"])
        if not is_plain or network.get("weights") or not names:
            raise ValueError("it names a network outside its folder")
        if "copy" in saved:
            network[key] = str(folder.resolve() / NETWORKS / saved["copy"])
    if kind == _PLUGIN:
        encoder = plugins.require(Encoder, name)(**settings)
    else:
        with torch.device("meta"):  # so that nothing is allocated but what the file holds
            encoder = _KINDS[kind](**settings)
    encoder.load_state_dict(weights, assign=True)
    return encoder
