import json
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file, save_file

import mmkg
from mmkg.model import storage

PREDICT = """
import sys, mmkg
model = mmkg.load(sys.argv[1], device=sys.argv[2])
print(model.predict(relation="near", description="a red creature").to_json())
"""


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def forge(folder, name, change):
    """As a stranger would, with checksums that fit."""
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | change))
    about = json.loads((folder / "model.json").read_text())
    about["checksums"] = {file: zlib.crc32((folder / file).read_bytes()) for file in about["checksums"]}
    (folder / "model.json").write_text(json.dumps(about))


def test_a_new_process_predicts_the_same(model, model_folder, device):
    done = subprocess.run([sys.executable, "-c", PREDICT, model_folder, device.type], capture_output=True, check=True)
    found, wanted = json.loads(done.stdout), model.predict(relation="near", description="a red creature")
    assert list(found["tail"].values()) == wanted["tail"].tolist()
    assert list(found["score"].values()) == pytest.approx(wanted["score"].tolist(), abs=1e-4)


def test_a_loaded_model_is_the_saved_one(model, model_folder, graph, side, device):
    loaded = mmkg.load(model_folder, device=device.type)
    assert (loaded.options, loaded.record) == (model.options, model.record)
    assert loaded.evaluate(graph) == model.evaluate(graph)
    pd.testing.assert_frame_equal(
        loaded.predict(None, "lives_in", "Red Town"), model.predict(None, "lives_in", "redhub")
    )
    np.testing.assert_allclose(loaded.embed(**side), model.embed(**side), atol=1e-5)


def test_every_scorer_loads_on_the_processor(fit, graph, triples, scorer_options, device, tmp_path):
    options = {"text_encoder": "cnn", "epochs": 1, "fusion_epochs": 1, "fusion": "residual", "device": device.type}
    model = fit(graph, **scorer_options, **options, out=tmp_path / "deep" / "model")
    loaded, new = mmkg.load(tmp_path / "deep" / "model", device="cpu"), {"fox": "a red creature"}
    np.testing.assert_allclose(loaded.score(triples), model.score(triples), atol=1e-2)
    np.testing.assert_allclose(loaded.embed(descriptions=new), model.embed(descriptions=new), atol=1e-4)


def test_a_model_replaces_a_model_and_keeps_other_files(fit, graph, folder):
    (folder / "notes.txt").write_text("mine")
    fit(graph, views="structure", dim=4, epochs=1, out=folder)
    assert mmkg.load(folder).options.dim == 4
    assert (folder / "notes.txt").read_text() == "mine"
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("file", ["out", "out/thesis.txt", "out/model.json"])
def test_nothing_else_is_replaced_and_that_shows_before_training(fit, model, graph, tmp_path, file, monkeypatch):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("{}")
    monkeypatch.setattr("mmkg.training.run.run", lambda *_, **__: pytest.fail("trained first"))
    for write in (model.save, lambda out: fit(graph, out=out)):
        with pytest.raises(mmkg.InputError, match="not a model"):
            write(tmp_path / "out")
    assert contents(tmp_path) == {tmp_path / file: b"{}"}


def test_a_failed_write_keeps_the_old_model(model, folder, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    before = contents(folder.parent)
    monkeypatch.setattr(storage, "save_file", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(folder)
    assert contents(folder.parent) == before


@pytest.mark.parametrize("name", ["model.json", "labels.json", "encoders.json", "weights.safetensors"])
def test_a_file_cut_short_or_missing_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(mmkg.InputError, match="damaged"):
        mmkg.load(folder)
    (folder / name).unlink()
    with pytest.raises(mmkg.InputError, match=r"damaged|not a model"):
        mmkg.load(folder)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", {"format": 999}, "Upgrade mmkg"),
        ("labels.json", {"entities": ["red1"]}, "damaged.*match its labels"),
        ("labels.json", {"relations": ["near"]}, "damaged.*match its labels"),
    ],
    ids=["newer", "other entities", "other relations"],
)
def test_a_newer_or_mismatched_model_is_refused(folder, name, change, message):
    forge(folder, name, change)
    with pytest.raises(mmkg.InputError, match=message):
        mmkg.load(folder)


def test_one_changed_bit_is_refused(folder):
    content = bytearray((folder / "weights.safetensors").read_bytes())
    content[len(content) // 2] ^= 1
    (folder / "weights.safetensors").write_bytes(content)
    with pytest.raises(mmkg.InputError, match=r"damaged: weights\.safetensors"):
        mmkg.load(folder)


def test_triples_with_ids_out_of_range_are_refused(folder):
    tensors = load_file(folder / "weights.safetensors")
    tensors["triples.train"][0, 2] = 10**6
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "changed")
    (folder / "changed").replace(folder / "weights.safetensors")
    forge(folder, "labels.json", {})
    with pytest.raises(mmkg.InputError, match="ids that its labels lack"):
        mmkg.load(folder)


def test_a_model_imports_nothing_that_it_names(folder, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    options = json.loads((folder / "model.json").read_text())["options"]
    for name in ("stranger", "stranger:Scorer", "stranger.Scorer"):
        forge(folder, "model.json", {"options": options | {"scorer": name}})
        with pytest.raises(mmkg.InputError, match="not built in"):
            mmkg.load(folder)


def test_a_link_out_of_the_model_is_refused(folder, tmp_path):
    (folder / "labels.json").rename(tmp_path / "elsewhere.json")
    (folder / "labels.json").symlink_to(tmp_path / "elsewhere.json")
    with pytest.raises(mmkg.InputError, match="leads out of the model"):
        mmkg.load(folder)


def test_a_local_network_travels_inside_the_model(fit, graph, tmp_path, monkeypatch):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(vocab_size=7, **sizes)).save_pretrained(tmp_path / "bert")
    (tmp_path / "bert" / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nred\nblue\n")
    model = fit(graph, text_encoder=tmp_path / "bert", epochs=1, fusion_epochs=1, out=tmp_path / "model")
    new = {"fox": "a red fox"}
    wanted = model.embed(descriptions=new)
    shutil.rmtree(tmp_path / "bert")
    monkeypatch.setenv("MMKG_CACHE", str(tmp_path / "empty"))
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    mmkg.load(moved).save(moved)
    np.testing.assert_allclose(mmkg.load(moved).embed(descriptions=new), wanted, atol=1e-2)

    text = json.loads((moved / "encoders.json").read_text())["text"]
    network = text["settings"]["network"]
    for forged in (
        text | {"copy": "../../elsewhere"},
        {"kind": "pretrained", "settings": text["settings"] | {"network": network | {"name": str(tmp_path)}}},
        text | {"settings": text["settings"] | {"network": network | {"revision": "../x"}}},
    ):
        forge(moved, "encoders.json", {"text": forged})
        with pytest.raises(mmkg.InputError, match="outside its folder"):
            mmkg.load(moved)


def test_a_model_of_format_1_opens_whole():
    """Never rewrite these files: every later release must give the same answers from them."""
    saved = Path(__file__).parent / "models"
    model, wanted = mmkg.load(saved / "format-1", device="cpu"), json.loads((saved / "format-1.json").read_text())
    found = {
        "check": model.check(wanted["triples"])[["score", "probability"]],
        "embed": model.embed(**wanted["new"]),
        "types": model.predict_types(["red1"])["probability"],
        "vectors": model.vectors(["red1", "bluehub"]),
    }
    for name, numbers in found.items():
        np.testing.assert_allclose(numbers, wanted[name], atol=1e-4, err_msg=name)


def test_a_model_of_format_2_opens_whole():
    """Never rewrite these files either."""
    saved = Path(__file__).parent / "models"
    model, wanted = mmkg.load(saved / "format-2", device="cpu"), json.loads((saved / "format-2.json").read_text())
    found = {
        "attribute": model.predict("person1", attribute="size", include_known=True)["probability"],
        "embed": model.embed(attributes={"new": {"kind": "odd", "size": 7}}),
        "paths": model.predict("person1", "citizen_of", include_known=True)["score"],
        "relations": model.predict("person1", None, "town1", include_known=True)["score"],
    }
    for name, numbers in found.items():
        np.testing.assert_allclose(numbers, wanted[name], atol=1e-3, err_msg=name)
    assert model.describe("person1")["description"] == "an odd person"
