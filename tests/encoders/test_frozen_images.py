import dataclasses
import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn
from torchvision.models.feature_extraction import create_feature_extractor
from torchvision.transforms.functional import normalize, to_tensor

from mmkg_encoders import frozen_images
from mmkg_encoders.errors import EncoderError
from mmkg_encoders.frozen_images import FrozenImages

CPU = torch.device("cpu")


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("MMKG_CACHE", str(tmp_path / "cache"))
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for seed, path in enumerate(paths):
        tiles = np.random.default_rng(seed).integers(256, size=(2 + 4 * seed, 4, 3), dtype=np.uint8)
        Image.fromarray(tiles).resize((224, 224), Image.Resampling.NEAREST).save(path)
    return paths


def imagenet_batch(paths):
    batch = torch.stack([to_tensor(Image.open(path)) for path in paths])
    return normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


@torch.no_grad()
def stage_averages(resnet, paths):
    stages = create_feature_extractor(resnet.eval(), ["layer1", "layer2", "layer3", "layer4"])
    return torch.cat([maps.mean((2, 3)) for maps in stages(imagenet_batch(paths)).values()], dim=1)


def test_real_resnet18_matches_torchvision(paths):
    encoder = FrozenImages.find("resnet18")
    features, readable = encoder.features(paths, CPU)
    resnet = torchvision.models.resnet18()
    file = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors", revision=encoder.revision)
    resnet.load_state_dict(load_file(file))
    expected = stage_averages(resnet, paths)
    assert readable == [True] * 3 and features.dtype == torch.float32
    assert ((features - expected).norm(dim=1) / expected.norm(dim=1)).max() < 0.03


def test_unreadable_files_are_named_and_left_out(paths, tmp_path, monkeypatch, caplog):
    cut, copy, absent = tmp_path / "cut.png", tmp_path / "copy.png", tmp_path / "absent.png"
    cut.write_bytes(paths[0].read_bytes()[:200])
    shutil.copy(cut, copy)
    encoder = FrozenImages.find("resnet18")
    miss, _ = encoder.features(paths, CPU)
    monkeypatch.setattr(FrozenImages, "_network", None)  # hits and unreadable files need no network
    hit, readable = encoder.features([cut, paths[2], absent, copy, paths[0], paths[2]], CPU)
    assert readable == [False, True, False, False, True, True]
    assert torch.equal(hit, miss[[2, 0, 2]])
    assert all(str(path) in caplog.text for path in (cut, copy, absent))
    assert encoder.features([cut], CPU)[0].shape == encoder.features([], CPU)[0].shape == (0, 960)


def test_the_users_own_weights(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_images, "fast_dtype", lambda device: torch.float32)
    resnet, file = torchvision.models.resnet18(num_classes=3), tmp_path / "tuned.pth"
    torch.save(resnet.state_dict(), file)
    encoder = FrozenImages(**json.loads(json.dumps(dataclasses.asdict(FrozenImages.find("resnet18", file)))))
    features, _ = encoder.features(paths[:1], CPU)
    torch.testing.assert_close(features, stage_averages(resnet, paths[:1]), atol=1e-4, rtol=1e-4)
    with pytest.raises(EncoderError, match="weights of a resnet34"):
        FrozenImages.find("resnet34", file).features(paths, CPU)
    torch.save(nn.Linear(1, 1), file)
    frozen_images._loaded.cache_clear()  # as in a new process
    with pytest.raises(EncoderError, match="have changed"):
        encoder.features(paths, CPU)
    with pytest.raises(EncoderError, match="Weights only load failed"):
        FrozenImages.find("resnet18", file).features(paths, CPU)


def test_timms_convolutions_give_vggs_fc7(paths, tmp_path, monkeypatch):
    """On a VGG with torchvision's head but narrow layers, as the real one weighs 500 MB."""

    def narrow_vgg(name):
        vgg = torchvision.models.VGG(nn.Sequential(nn.Conv2d(3, 2, 32, stride=32)), init_weights=False)
        vgg.classifier[0], vgg.classifier[3] = nn.Linear(2 * 7 * 7, 8), nn.Linear(8, 4096)
        return vgg

    monkeypatch.setattr(torchvision.models, "get_model", narrow_vgg)
    monkeypatch.setattr(frozen_images, "fast_dtype", lambda device: torch.float32)
    body, fc6, fc7 = nn.Conv2d(3, 2, 32, stride=32), nn.Conv2d(2, 8, 7), nn.Conv2d(8, 4096, 1)
    layers = {"features.0": body, "pre_logits.fc1": fc6, "pre_logits.fc2": fc7, "head.fc": nn.Linear(4096, 2)}
    weights = {f"{name}.{part}": value for name in layers for part, value in layers[name].state_dict().items()}
    save_file(weights, tmp_path / "vgg.safetensors")
    features, _ = FrozenImages.find("vgg16", tmp_path / "vgg.safetensors").features(paths, CPU)
    torch.testing.assert_close(features, fc7(fc6(body(imagenet_batch(paths))).relu()).relu().flatten(1))


def test_what_cannot_be_found_is_an_error(tmp_path, monkeypatch):
    def unreachable(*args, **options):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(EncoderError, match="cannot be downloaded"):
        FrozenImages.find("vgg16")
    with pytest.raises(EncoderError, match="Choose from vgg11"):
        FrozenImages.find("alexnet")
    with pytest.raises(EncoderError, match="absent"):
        FrozenImages.find("vgg16", tmp_path / "absent.pth")
