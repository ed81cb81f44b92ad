"""Picture features from a pretrained VGG or ResNet that is never trained further."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from .cache import cached, file_hash
from .errors import EncoderError
from .hub import downloading
from .pictures import read_picture
from .precision import fast_dtype
from .progress import progress

log = logging.getLogger("mmkg")

FEATURE_WIDTHS = {
    **dict.fromkeys(["vgg11", "vgg13", "vgg16", "vgg19"], 4096),
    **dict.fromkeys(["resnet18", "resnet34"], 64 + 128 + 256 + 512),
    **dict.fromkeys(["resnet50", "resnet101", "resnet152"], 256 + 512 + 1024 + 2048),
}
SIDE = 224
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CPU_BATCH, ACCELERATOR_BATCH = 8, 64
# timm stores VGG's fully connected layers as convolutions, which hold the same numbers in the same order.
TIMM_VGG_LAYERS = {"pre_logits.fc1": "classifier.0", "pre_logits.fc2": "classifier.3"}
CLASS_SCORE_LAYERS = ("fc", "head.fc", "classifier.6")


@dataclass(frozen=True)
class FrozenImages:
    """Names one exact network, which is loaded only for pictures that the cache lacks."""

    name: str  # torchvision's name of the architecture
    revision: str  # the hub's commit, or the hash of `weights`
    weights: str | None = None  # the absolute path of the user's own file

    @classmethod
    def find(cls, name: str, weights: Path | None = None) -> Self:
        """Pin the given weights, or else ImageNet weights from the hub, downloaded unless that has been done."""
        if name not in FEATURE_WIDTHS:
            raise EncoderError(f"There is no picture encoder {name!r}. Choose from {', '.join(FEATURE_WIDTHS)}.")
        if weights is None:
            return cls(name, _download(name, revision=None).parent.name)
        weights = weights.expanduser().absolute()
        return cls(name, _weights_hash(weights), str(weights))

    @property
    def width(self) -> int:
        return FEATURE_WIDTHS[self.name]

    def features(self, paths: Sequence[Path], device: torch.device) -> tuple[torch.Tensor, list[bool]]:
        """The features [readable picture, width], float32 on the CPU, and for each path whether it was readable.

        VGG gives fc7 after its ReLU. ResNet gives the averages of all four stages, as the early ones carry colour
        and texture. Neither is normalised.
        """
        key_of: dict[Path, str] = {}
        for path in dict.fromkeys(paths):
            try:
                key_of[path] = file_hash(path)
            except OSError as error:
                log.warning(f"Left out: {path} cannot be read: {error.strerror}")
        path_of = {key: path for path, key in key_of.items()}
        identity = {"revision": self.revision, "side": SIDE, "dtype": str(fast_dtype(device))}
        # Rounding depends on the batch, so batches follow the keys, not the caller's order.
        keys = sorted(path_of)
        vectors = cached(self.name, identity, keys, lambda new: self._encode({k: path_of[k] for k in new}, device))
        for path, key in key_of.items():
            if key not in vectors and path != path_of[key]:
                log.warning(f"Left out: {path} is a copy of the unreadable {path_of[key]}")
        rows = [vectors[key_of[path]] for path in paths if key_of.get(path) in vectors]
        features = np.array(rows, dtype=np.float32).reshape(-1, self.width)
        return torch.from_numpy(features), [key_of.get(path) in vectors for path in paths]

    def _encode(self, path_of: dict[str, Path], device: torch.device) -> Iterator[tuple[str, np.ndarray]]:
        dtype = fast_dtype(device)
        mean, std = torch.tensor(IMAGENET_MEAN, device=device), torch.tensor(IMAGENET_STD, device=device)
        for keys, pixels in _batches(path_of, CPU_BATCH if device.type == "cpu" else ACCELERATOR_BATCH):
            network = _loaded(self, device)  # not sooner: all that the cache lacks may be unreadable files
            with torch.inference_mode():
                pictures = ((pixels.to(device) / 255 - mean) / std).to(dtype).permute(0, 3, 1, 2)
                features = network(pictures) if self.name.startswith("vgg") else _stage_averages(network, pictures)
            yield from zip(keys, features.float().cpu().numpy(), strict=True)

    def _network(self) -> Any:
        import torchvision

        file = Path(self.weights) if self.weights else _download(self.name, self.revision)
        if self.weights and _weights_hash(file) != self.revision:
            raise EncoderError(f"The weights in {file} have changed since the model was trained with them.")
        with torch.device("meta"):  # drawing VGG's random weights would take seconds
            network = torchvision.models.get_model(self.name)
        if self.name.startswith("vgg"):
            del network.classifier[-1]
        else:
            del network.fc
        try:
            network.load_state_dict(_read_weights(file), assign=True)
        except Exception as error:  # every damaged file has an exception of its own
            reason = " ".join(str(error).split())[:300]
            raise EncoderError(f"{file} does not hold the plain weights of a {self.name}: {reason}") from error
        _fold_batch_norms(network.eval().float())
        return network


@lru_cache(maxsize=1)
def _loaded(images: FrozenImages, device: torch.device) -> Any:
    return images._network().to(device, fast_dtype(device), memory_format=torch.channels_last)


def _batches(path_of: dict[str, Path], size: int) -> Iterator[tuple[list[str], torch.Tensor]]:
    """The keys of readable pictures and their bytes [picture, row, column, colour]."""

    def decode(key: str) -> np.ndarray | None:
        try:
            return np.asarray(read_picture(path_of[key], SIDE))
        except EncoderError as error:
            log.warning(f"Left out: {error}")
            return None

    keys = list(path_of)
    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool, progress("Encoding pictures", len(keys)) as bar:
        for start in range(0, len(keys), size):
            batch = keys[start : start + size]
            decoded = zip(batch, pool.map(decode, batch), strict=True)
            if readable := {key: pixels for key, pixels in decoded if pixels is not None}:
                yield list(readable), torch.from_numpy(np.stack(list(readable.values())))
            bar.update(len(batch))


def _stage_averages(resnet: Any, pictures: torch.Tensor) -> torch.Tensor:
    maps = resnet.maxpool(resnet.relu(resnet.bn1(resnet.conv1(pictures))))
    averages = []
    for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4):
        maps = stage(maps)
        averages.append(maps.mean((2, 3), dtype=torch.float32))
    return torch.cat(averages, dim=1)


def _fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, which saves a pass over every feature map."""
    for block in list(network.modules()):
        for (first_name, first), (second_name, second) in pairwise(list(block.named_children())):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                setattr(block, first_name, nn.utils.fuse_conv_bn_eval(first, second))
                setattr(block, second_name, nn.Identity())


def _read_weights(file: Path) -> dict[str, torch.Tensor]:
    """The weights of a torchvision or timm checkpoint under torchvision's names, without the class scores."""
    from safetensors.torch import load_file

    stored = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
    weights = {}
    for key, tensor in stored.items():
        layer, _, part = key.rpartition(".")
        if layer in TIMM_VGG_LAYERS:
            weights[f"{TIMM_VGG_LAYERS[layer]}.{part}"] = tensor.flatten(1) if part == "weight" else tensor
        elif layer not in CLASS_SCORE_LAYERS:
            weights[key] = tensor
    return weights


def _weights_hash(file: Path) -> str:
    try:
        return file_hash(file)
    except OSError as error:
        raise EncoderError(f"The picture encoder's weights {file} cannot be read: {error.strerror}") from error


def _download(name: str, revision: str | None) -> Path:
    """The weights file, in a folder that is named after its commit. The hub is asked only if no copy is here."""
    from huggingface_hub import hf_hub_download

    repository = f"timm/{name}.tv_in1k" if name.startswith("vgg") else f"timm/{name}.a1_in1k"
    with suppress(OSError):
        return Path(hf_hub_download(repository, "model.safetensors", revision=revision, local_files_only=True))
    log.info(f"Downloading the picture encoder {repository}")
    try:
        with downloading():
            return Path(hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # the hub's errors and those of its HTTP library share no other base
        raise EncoderError(f"{repository} cannot be downloaded; give a local weights file instead: {error}") from error
