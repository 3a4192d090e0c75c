"""The papers' notebooks run at the smoke profile, on the kit's records and on a user's runs."""

import re

import pytest

from fslkit.course.notebook import has_tag, lessons, paper_notebooks, read_notebook
from fslkit.storage import cache_dir

EXHIBITS = {"P1_grcd_net": ([2, 3, 4, 5, 6], [6, 7, 8, 9, 10, 11]), "P2_rr_net": ([1, 2, 3], [2, 7, 8])}
every_paper = pytest.mark.parametrize("path", paper_notebooks(), ids=lambda path: path.stem)
METHOD = """
from pathlib import Path

from fslkit.models.protonet import ProtoNet
from fslkit.models.registry import MODELS, Entry

MODELS["my_net"] = Entry(ProtoNet, {"backbone": "conv4"})
Path(__file__).with_suffix(".imported").touch()
"""


def outputs(path):
    return [output for cell in read_notebook(path).cells for output in cell.get("outputs", [])]


def captions(path):
    """Of the figures, by number."""
    texts = [image["alt"] for output in outputs(path) for image in output.get("metadata", {}).values()]
    return {int(re.match(r"Fig\. (\d+)", text)[1]): text for text in texts}


@pytest.mark.slow
@every_paper
def test_each_table_is_written_and_each_figure_is_drawn_or_explained(path, fslkit, tmp_path):
    trained = set(cache_dir().glob("runs/*"))
    fslkit("run", path.name[:2], "--profile", "smoke", "--out", tmp_path)
    (tables, figures), folder, drawn = (
        EXHIBITS[path.stem],
        tmp_path / path.stem,
        captions(tmp_path / path.name),
    )
    names = [f"table{n}.{kind}" for n in tables for kind in ("md", "tex")]
    names += [f"figure{n}.{kind}" for n in drawn for kind in ("pdf", "png")]
    assert {file.name for file in folder.glob("[!.]*")} == {*names, "missing.md"}
    missing = (folder / "missing.md").read_text(encoding="utf-8")
    undrawn = [int(n) for n in re.findall(r"Fig\. (\d+) is not drawn", missing)]
    assert sorted([*drawn, *undrawn]) == figures and len(undrawn) <= 1
    assert all(re.search(rf"^# .*Fig\. {n}\b.*\nfslkit ", missing, re.MULTILINE) for n in undrawn)
    assert "Pictures: airfields (drawn)" in drawn[figures[0]]
    assert [output for output in outputs(tmp_path / path.name) if output.get("name") == "stderr"] == []
    assert set(cache_dir().glob("runs/*")) == trained
    if 6 in tables:
        assert re.search(r"ours( \| [\d.]+){3} \(1\)", (folder / "table6.md").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_a_user_s_resnet_and_method_are_shown_and_their_file_runs_only_if_named(fslkit, toy_folder, tmp_path):
    method, runs, out = tmp_path / "mine.py", tmp_path / "runs", tmp_path / "out"
    method.write_text(METHOD)
    smoke = ["--dataset", toy_folder, "--profile", "smoke"]
    small = ["--set", "backbone=resnet12", "--set", "size=32", "--seed", 0, "--shot", 1]
    fslkit("compare", "rrnet", "my_net", "--import", method, *smoke, *small, "--out", runs)
    fslkit("train", "frn", *smoke, "--out", runs / "untested")
    method.with_suffix(".imported").unlink()

    fslkit("run", "P2", *smoke, "-p", "runs", runs, "--out", out)
    assert not method.with_suffix(".imported").exists()
    table, said = (
        (out / "P2_rr_net" / "table2.md").read_text(encoding="utf-8"),
        captions(out / "P2_rr_net.ipynb"),
    )
    assert re.findall(r"\| (\S+)[^|]* \| ResNet-12 \| yours", table) == [r"my\_net", "RR-Net"]
    assert "Model: RR-Net size=32 with ResNet-12" in said[2] and "-p method FILE.py" in said[2]
    assert re.search(r"RR-Net size=32 \(yours\) and my_net .*\(yours\)", said[8])
    assert re.search(
        "fslkit evaluate .*untested", (out / "P2_rr_net" / "missing.md").read_text(encoding="utf-8")
    )

    fslkit("run", "P2", *smoke, "-p", "runs", runs, "-p", "method", method, "--out", out)
    assert "Model: my_net size=32 with ResNet-12" in captions(out / "P2_rr_net.ipynb")[2]


def test_a_mistake_or_a_table_of_the_user_s_own_stops_the_run_before_it_starts(fslkit, tmp_path):
    for name in ("runs", "method"):
        assert "there is none at" in fslkit(
            "run", "p1", "-p", name, tmp_path / "no", "--out", tmp_path, fails=True
        )
    (table := tmp_path / "P2_rr_net" / "table1.tex").parent.mkdir()
    table.write_text("mine")
    assert "table1.tex exists" in fslkit("run", "--profile", "smoke", "--out", tmp_path, fails=True)
    assert table.read_text() == "mine" and not list(tmp_path.glob("*.ipynb"))


@every_paper
def test_a_stored_notebook_reads_without_running(path):
    text, cells = path.read_text(encoding="utf-8"), read_notebook(path).cells
    assert len(text) < 1_500_000 and all(cell.execution_count for cell in cells if cell.cell_type == "code")
    assert not re.search(r"[\s\"'(]/(home|root|tmp|Users|work)/|site-packages|smoke profile", text)
    first = [
        next(c for c in read_notebook(one).cells if has_tag(c, "install")) for one in (path, lessons()[0])
    ]
    assert first[0].source == first[1].source
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!https:)([^)#\s]+)", prose)
    assert links and [link for link in links if not (path.parent / link).exists()] == []
