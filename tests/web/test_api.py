import base64
import io

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import mmkg
from mmkg.text import records

pytestmark = pytest.mark.xdist_group("web")


@pytest.fixture(scope="module")
def client(shown_model):
    return TestClient(mmkg.create_app(shown_model), base_url="http://localhost:8000")


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("predict", {"head": "red1", "relation": "near", "top": 3, "explain": True}),
        ("predict", {"queries": [["red1", "?", "red2"], [None, "feeds", "blue1"]]}),
        ("similar", {"description": "a green creature", "type": "/creature"}),
        ("check", {"triples": [["red1", "near", "red2"], ["武汉 市", "near", "blue2"]], "false_share": 0.9}),
    ],
)
def test_a_route_answers_as_its_call(client, shown_model, route, body):
    assert client.post(f"/{route}", json=body).json() == records(getattr(shown_model, route)(**body))


def test_new_entities_by_picture_and_by_link(client, shown_model, pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("MMKG_CACHE", str(tmp_path))
    new = {"disc": {"images": [encoded(pictures["blue"][0])]}, "guest": {"links": [[None, "near", "red1"]]}}
    found = client.post("/embed", json={"entities": new}).json()
    assert not list(tmp_path.iterdir())  # uploads are not kept
    wanted = shown_model.embed(images={"disc": pictures["blue"][0]}, links=[("guest", "near", "red1")])
    assert found["labels"] == ["disc", "guest"]
    np.testing.assert_allclose(found["vectors"], wanted, atol=1e-4)
    assert "/creature/cold/blue" in [row["type"] for row in client.post("/types", json=new["disc"] | {"top": 4}).json()]


def test_only_its_own_thumbnails_are_served(client, pictures):
    picture = Image.open(io.BytesIO(client.get("/thumbnail", params={"label": "../Oak & =1+1", "number": 1}).content))
    assert picture.getpixel((56, 56)) == pytest.approx((255, 0, 0), abs=8)
    for asked in ({"label": str(pictures["red"][0])}, {"label": "red1", "number": 2}, {"label": "redhub"}):
        assert client.get("/thumbnail", params=asked).status_code == 404
    assert client.get("/static/%2e%2e/routes.py").status_code == 404


def test_attention_is_that_of_the_encoder(shown_model):
    pictures = shown_model.describe("red1")["pictures"]
    assert [one["file"] for one in pictures] == ["red-ellipse.png", "red-rectangle.png"]
    assert sum(one["attention"] for one in pictures) == pytest.approx(1)
    chosen = shown_model.check([("red1", "lives_in", "redhub")], explain=True)["evidence"][0]["pictures"]
    assert [one["file"] for one in chosen] == [max(pictures, key=lambda one: one["attention"])["file"]]


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("predict", {"head": "gren1", "relation": "near"}, 400, "'green1'"),
        ("predict", {"queries": "claims.tsv"}, 422, "queries"),
        ("predict", {"head": "red1", "relation": "near", "candidates": "labels.txt"}, 422, "candidates"),
        ("predict", {"queries": [["red1", "near", "?"]] * 1000, "top": 11}, 400, "limit"),
        ("check", {"triples": [["red1", "near", "red2"]] * 1001}, 422, "1000"),
        ("similar", {"images": ["bm8gcGljdHVyZQ=="]}, 400, "picture 1 is unreadable"),
        ("similar", {"description": "x" * (17 << 20)}, 413, "Too Large"),
        ("types", {"entity": "red1"}, 422, "entity"),
        ("entity", {}, 400, "describe a new one"),
    ],
    ids=range(9),
)
def test_a_mistake_gets_a_short_answer(client, route, body, status, message):
    answer = client.post(f"/{route}", json=body)
    assert (answer.status_code, message in answer.text, len(answer.text) < 400) == (status, True, True)


def test_other_hosts_and_other_sites_forms_are_refused(client):
    assert client.get("/model", headers={"Host": "other.example"}).status_code == 400
    assert client.get("/model", headers={"Host": "[::1]:8000"}).status_code == 200
    assert (
        client.post("/similar", content='{"entity": "red1"}', headers={"Content-Type": "text/plain"}).status_code == 422
    )
