import json
import sys

import nbformat
import pytest


def write_notebook(path, *cells):
    first = nbformat.v4.new_code_cell('out = ""\nflag = True\ncount = 1', metadata={"tags": ["parameters"]})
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
        ("run 01 --profile fast", "Unknown profile"),
    ],
)
def test_a_mistake_gets_one_message(fslkit, arguments, message):
    assert message in fslkit(*arguments.split(), fails=True)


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
    assert "overwrite" in fslkit("run", notebook, "--out", tmp_path, fails=True)


def test_a_failed_notebook_is_named_with_its_cell_and_the_rest_is_kept(fslkit, tmp_path):
    bad = write_notebook(tmp_path / "bad.ipynb", "print('early')", "total = 1 / 0")
    good = write_notebook(tmp_path / "good.ipynb", "print('late')")
    message = fslkit("run", bad, good, "--out", tmp_path / "out", fails=True)
    assert "bad.ipynb failed in cell In [4], which begins `total = 1 / 0`: ZeroDivisionError" in message
    for name, text in {"bad": "early\n", "good": "late\n"}.items():
        cells = nbformat.read(tmp_path / "out" / f"{name}.ipynb", 4).cells
        assert text in [output.get("text") for cell in cells for output in cell.get("outputs", [])]
