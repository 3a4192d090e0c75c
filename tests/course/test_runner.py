import json
import re
import shutil
import subprocess
import sys
import time

import nbformat
import papermill
import psutil
import pytest
from PIL import Image

from fslkit.course import kernel
from fslkit.course.notebook import find_notebook, has_tag
from fslkit.storage.outputs import LIST, check_outputs


@pytest.fixture
def no_kernel(monkeypatch):
    """Skips the execution, for tests of what is written where."""

    def execute(file):
        papermill.execute_notebook(str(file), str(file), prepare_only=True)

    monkeypatch.setattr(kernel, "execute", execute)


def edit(path, change):
    notebook = nbformat.read(path, 4)
    change(notebook)
    nbformat.write(notebook, path)
    return path.read_bytes()


def write_notebook(path, *cells, parameters='out = ""\nflag = True\ncount = 1', tag="parameters"):
    first = nbformat.v4.new_code_cell(parameters, metadata={"tags": [tag]})
    path.parent.mkdir(exist_ok=True)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[first, *map(nbformat.v4.new_code_cell, cells)], metadata=kernel), path
    )
    return path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run 99", "Unknown notebook '99'"),
        ("run 01 -p shotz 3", "Unknown notebook parameter 'shotz'"),
        ("run 01 -p seed", "-p NAME VALUE"),
        ("run gone.ipynb", "gone.ipynb does not exist"),
        ("run .", ". is not a notebook"),
        ("run 01 --dataset ucmerce", "Unknown dataset"),
        ("run 01 -p seed -1", "seed takes whole numbers from 0 to 4,294,967,295, not -1"),
        ("run 01 -p seed 99999999999999999999999", "seed takes whole numbers"),
        ("run 01 -p seed 1.5", "seed must be a whole number"),
        ("run 08 -p seeds 0,-1", "seeds takes whole numbers"),
        ("run 05 -p fine_tune -1", "fine_tune takes whole numbers from 0"),
        ("run 12 -p bands red", "bands takes whole numbers"),
        ("run 12 -p support gone", "support must be a folder or a file, and there is none at gone"),
        ("run 01 --profile fast", "Unknown profile"),
    ],
)
def test_a_mistake_gets_one_message(fslkit, arguments, message):
    assert message in fslkit(*arguments.split(), fails=True)


@pytest.mark.slow
def test_parameters_keep_their_types_and_the_kernel_is_this_python(fslkit, tmp_path, monkeypatch):
    decoy = tmp_path / "jupyter" / "kernels" / "python3"
    decoy.mkdir(parents=True)
    (decoy / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "x", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    notebook = write_notebook(
        tmp_path / "mine.ipynb", "import sys; print(repr(flag), repr(count), sys.prefix)"
    )
    fslkit("run", notebook, "-p", "flag", "false", "-p", "count", "-3", "--out", tmp_path / "out")
    assert (
        nbformat.read(tmp_path / "out" / "mine.ipynb", 4).cells[-1].outputs[0].text
        == f"False -3 {sys.prefix}\n"
    )
    assert "is an input" in fslkit("run", notebook, "--out", tmp_path, fails=True)


@pytest.mark.slow
def test_a_failed_notebook_is_named_with_its_cell_and_the_rest_is_kept(fslkit, tmp_path):
    bad = write_notebook(tmp_path / "bad.ipynb", "print('early')", "total = 1 / 0")
    good = write_notebook(tmp_path / "good.ipynb", "print('late')")
    message = fslkit("run", bad, good, "--out", tmp_path / "out", fails=True)
    assert "bad.ipynb failed in cell In [4], which begins `total = 1 / 0`: ZeroDivisionError" in message
    for name, text in {"bad": "early\n", "good": "late\n"}.items():
        cells = nbformat.read(tmp_path / "out" / f"{name}.ipynb", 4).cells
        assert text in [output.get("text") for cell in cells for output in cell.get("outputs", [])]
    assert "ZeroDivisionError" in fslkit("run", bad, "--out", tmp_path / "out", fails=True)  # not blocked


@pytest.mark.slow
def test_mistakes_are_reported_before_a_heavy_library_loads(tmp_path):
    (tmp_path / "11_reproduction.ipynb").write_text("my work")
    code = """
import sys, fslkit, fslkit.cli
for words in ("99", "01 --dataset ucmerce", "01 --dataset my/photos", "12 -p support gone", "11 --out ."):
    try:
        fslkit.cli.app(["run", *words.split()])
    except fslkit.FslkitError:
        print({"torch", "papermill", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path) == "set()\n" * 5


@pytest.mark.slow
def test_any_plain_parameters_run_and_can_be_set_without_noise(tmp_path):
    parameters = """%config InlineBackend.figure_format = "png"
limit = None  # a = b
names: list[str] = [
    "a",  # the first
    "b=c",
]
rule = "a=b"
shape, table = (1, 2), {"x": 1}
"""
    show = "print(ascii((limit, names, rule, shape, table)))"
    notebook = write_notebook(tmp_path / "{mine} é.ipynb", show, parameters=parameters)
    changes = {"limit": "3", "names": "cat,007", "rule": 'é="\\n"', "shape": "3,4", "table": '{"y": true}'}
    for given, expected in [
        ({}, (None, ["a", "b=c"], "a=b", (1, 2), {"x": 1})),
        (changes, (3, ["cat", "007"], 'é="\\n"', (3, 4), {"y": True})),
    ]:
        words = [word for pair in given.items() for word in ("-p", *pair)]
        command = [sys.executable, "-m", "fslkit", "run", notebook, *words, "--out", tmp_path / "{out}"]
        done = subprocess.run(command, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        cells = nbformat.read(tmp_path / "{out}" / notebook.name, 4).cells
        assert cells[-1].outputs[0].text == ascii(expected) + "\n"


def test_a_notebook_without_parameters_says_so(fslkit, tmp_path, no_kernel):
    command = ["run", write_notebook(tmp_path / "mine.ipynb", tag="other"), "--out", tmp_path / "out"]
    assert "no cell tagged `parameters`, so it runs as it is" in fslkit(*command)
    assert "so -p cannot set count" in fslkit(*command, "-p", "count", 2, fails=True)


@pytest.mark.parametrize(
    "content",
    [b"", b"hello", b"\xff\xd8", b"[]", b"{}", b'{"nbformat": 4, "metadata": {}, "cells": [{}]}'],
)
def test_what_is_not_a_notebook_is_named(fslkit, tmp_path, content):
    (tmp_path / "mine.ipynb").write_bytes(content)
    assert "mine.ipynb is not a Jupyter notebook" in fslkit("run", tmp_path / "mine.ipynb", fails=True)


def test_a_byte_order_mark_is_read_and_a_slip_or_another_language_is_named(fslkit, tmp_path):
    notebook = write_notebook(tmp_path / "mine.ipynb", parameters="a = 1\nb = = 2")
    notebook.write_bytes(b"\xef\xbb\xbf" + notebook.read_bytes())
    assert "Line 2 of the parameters cell" in fslkit("run", notebook, fails=True)
    edit(write_notebook(notebook), lambda it: it.metadata.kernelspec.update(language="R"))
    assert "written in R" in fslkit("run", notebook, fails=True)


EDITS = {
    "a changed cell": lambda it: it.cells[-1].update(source="answer = 42"),
    "a note": lambda it: it.cells.append(nbformat.v4.new_markdown_cell("My idea")),
    "a changed value": lambda it: it.cells[1].update(source="out = 'elsewhere'"),
}


@pytest.mark.parametrize("change", EDITS.values(), ids=EDITS)
def test_an_executed_copy_is_replaced_until_it_is_edited(fslkit, tmp_path, no_kernel, change):
    source, target = write_notebook(tmp_path / "a" / "mine.ipynb", "pass"), tmp_path / "mine.ipynb"

    fslkit("run", source, "--out", tmp_path)
    edit(target, lambda it: it.metadata.kernelspec.update(display_name="as Jupyter saves it"))
    fslkit("run", source, "-p", "count", 7, "--out", tmp_path)
    assert "count = 7" in nbformat.read(target, 4).cells[1].source
    work = edit(target, change)
    assert "has been changed" in fslkit("run", source, "--out", tmp_path, fails=True)
    assert target.read_bytes() == work
    fslkit("run", source, "--out", tmp_path, "--force")
    assert target.read_bytes() != work
    assert "is an input" in fslkit("run", target, "--out", tmp_path, "--force", fails=True)


def test_force_reaches_the_notebook_and_goes_no_further(fslkit, tmp_path, no_kernel, monkeypatch):
    source, execute, mine = write_notebook(tmp_path / "a" / "mine.ipynb"), kernel.execute, tmp_path / "a.csv"
    mine.write_text("mine")
    monkeypatch.setattr(kernel, "execute", lambda file: check_outputs([mine]) or execute(file))
    fslkit("run", source, "--out", tmp_path, "--force")
    assert "a.csv exists" in fslkit("run", source, "--out", tmp_path, fails=True)


@pytest.mark.parametrize("origin", ["handed out", "copied"])
def test_a_student_s_lesson_stops_the_run_before_anything_is_written(fslkit, tmp_path, origin):
    if origin == "copied":
        shutil.copy(find_notebook("11"), tmp_path)
    else:
        fslkit("notebooks", tmp_path, "--student")
        edit(tmp_path / "11_reproduction.ipynb", EDITS["a note"])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "11_reproduction.ipynb exists" in fslkit("run", "01", "11", "--out", tmp_path, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("name", ["01_episodes/predictions", "10_eigen_cam/committed_shares_airfields"])
def test_a_picture_in_a_figure_s_place_stops_the_run_before_it_starts(fslkit, tmp_path, name):
    picture = tmp_path / f"{name}.png"
    picture.parent.mkdir()
    Image.new("RGB", (8, 8)).save(picture)
    assert f"{picture.name} exists" in fslkit("run", "01", "10", "--out", tmp_path, fails=True)
    assert list(tmp_path.iterdir()) == [picture.parent]


def test_two_notebooks_of_one_name_are_refused_and_one_named_twice_runs_once(fslkit, tmp_path, no_kernel):
    one, other = write_notebook(tmp_path / "a" / "mine.ipynb"), write_notebook(tmp_path / "b" / "Mine.ipynb")
    assert "given for two outputs" in fslkit("run", one, other, "--out", tmp_path / "out", fails=True)
    assert "not a writable folder" in fslkit("run", one, "--out", other, fails=True)
    assert not (tmp_path / "out").exists()
    assert "[1/1]" in fslkit("run", one, one, "--out", tmp_path / "out")


def test_work_that_is_saved_during_the_run_is_kept(fslkit, tmp_path, no_kernel, monkeypatch):
    source, execute = write_notebook(tmp_path / "a" / "mine.ipynb"), kernel.execute
    target = tmp_path / source.name
    monkeypatch.setattr(kernel, "execute", lambda file: write_notebook(target, "mine") and execute(file))
    assert "mine.ipynb exists" in fslkit("run", source, "--out", tmp_path, fails=True)
    assert nbformat.read(target, 4).cells[-1].source == "mine"


@pytest.mark.slow
def test_a_killed_run_leaves_nothing_in_the_way(fslkit, tmp_path):
    started, out = tmp_path / "started", tmp_path / "out"
    wait = f"import time; open({str(started)!r}, 'w').close(); time.sleep(60 if flag else 0)"
    notebook = write_notebook(tmp_path / "mine.ipynb", wait)
    with psutil.Popen([sys.executable, "-m", "fslkit", "run", notebook, "--out", out]) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.1)
        for one in [process, *process.children(recursive=True)]:
            one.kill()
    assert started.exists() and not (out / notebook.name).exists()
    fslkit("run", notebook, "-p", "flag", "false", "--out", out)
    assert {path.name for path in out.iterdir()} == {notebook.name, LIST}
    assert has_tag(nbformat.read(out / notebook.name, 4).cells[1], "injected-parameters")


def test_only_a_run_of_every_lesson_says_how_long_it_may_take(fslkit, tmp_path, no_kernel):
    assert re.search(r"took up to \d+ minutes", fslkit("run", "--out", tmp_path))
    assert "minutes" not in fslkit("run", "01", "--out", tmp_path)
