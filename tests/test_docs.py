"""Runs the manual's examples on the demo, with very short trainings, and follows its links."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import mmkg
from mmkg.cli import app, main
from mmkg.demo import FOLDER
from mmkg.training import effort

pytestmark = pytest.mark.xdist_group("docs")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TESTED_APART = "extending.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What the pages take for granted."""
    folder, graph = tmp_path_factory.mktemp("manual"), mmkg.demo_graph()
    shutil.copytree(FOLDER, folder / "my-graph")
    facts = graph.labelled(graph.train).values.tolist()
    false = [[head, "NA", other[2]] for (head, _, _), other in zip(facts, facts[::-1], strict=True)][::4]
    sentences = [[h, r, t, h, t, f"{h} {r.replace('_', ' ')} {t}."] for h, r, t in facts[::3] + false]
    tables = {
        "claims.tsv": [["Portugal", "borders", "Spain"]],
        "queries.tsv": [["Austria", "spoken_language", "?"]],
        "extracted.tsv": [[*row, "0.9"] for row in facts] + [[h, "borders", t, "0.4"] for h, _, t in false],
        "new-things/descriptions.tsv": [["Lemuria", "A lost continent."]],
        "news/triples.tsv": facts,
        "news/sentences_train.tsv": sentences,
        "today.tsv": [["Chad", "Mali", "Chad", "Mali", "Chad borders Mali."]],
    }
    for name, rows in tables.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
    for name in ("flag.png", "map.png"):
        shutil.copy(Path(FOLDER, "images/Portugal/globe.png"), folder / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(effort, "EFFORTS", dict.fromkeys(effort.EFFORTS, effort.Effort(16, 32, 0.3, 16)))
        patch.setattr(effort, "_LEAST_STEPS", 1)
        patch.setattr("mmkg.training.kr_ear._LEAST_STEPS", 1)
        patch.setattr("mmkg_encoders.frozen_images.SIDE", 32)
        patch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it
        patch.chdir(folder)
        mmkg.train(graph, out="first")
        yield folder


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != TESTED_APART], ids=lambda page: page.name)
def test_the_examples_run(folder, page, monkeypatch):
    names = {}
    shutil.copytree("first", "model", dirs_exist_ok=True)
    for language, block in re.findall(r"```(python|console)\n(.*?)```", page.read_text("utf-8"), re.S):
        if language == "python":
            exec(block, names)
        for line in re.findall(r"^\$ (?:mmkg|scripts/run) (?!serve)(.*)", block, re.M):
            monkeypatch.setattr(sys, "argv", ["mmkg", *shlex.split(line, comments=True)])
            with pytest.raises(SystemExit) as stop:
                main()
            assert not stop.value.code, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor


def test_every_command_has_an_example_and_a_line_in_the_reference():
    for name, command in get_command(app).commands.items():
        assert f"Example: mmkg {name} " in command.help
        assert f"| `{name} " in (ROOT / "docs/reference.md").read_text("utf-8")
