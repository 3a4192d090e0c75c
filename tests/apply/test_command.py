"""`fslkit classify`."""

import codecs
import csv
import io
import subprocess
import sys

import pytest
from PIL import Image

from fslkit.apply.classifier import held_out
from fslkit.cli import main
from fslkit.models.registry import MODELS

OLD_TABLE = b"path,label,confidence\r\na.png,cat,0.5000\r\n"


def test_the_command_reports_writes_text_and_goes_on_past_a_broken_query(
    fslkit, job, model, monkeypatch, capsys
):
    support, queries = job
    monkeypatch.chdir(queries)
    (queries / "図" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    (queries / "図" / "phone.heic").write_bytes(b"")
    message = fslkit("classify", support, ".", *model, "--csv", "../out.csv", fails=True)
    assert "2 of 14 queries" in message and all(name in message for name in ("cut.jpg", "phone.heic"))
    report = capsys.readouterr().out
    assert "needs two examples for it: =cmd." in report and "of 3 right" in report and "flatter" in report
    with (queries.parent / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["path", "label", "confidence"] and len(rows) == 12
    assert all((queries / row["path"]).is_file() and not row["path"].startswith("=") for row in rows)
    assert {row["label"] for row in rows} == {"'=cmd", "café, $x$", "図"}
    assert "name of a picture" in fslkit("classify", support, ".", "--csv", rows[0]["path"], fails=True)


def test_its_own_table_is_replaced_by_one_that_excel_reads(fslkit, job, model, tmp_path):
    table = tmp_path / "labels.csv"
    table.write_bytes(OLD_TABLE)  # as 0.2.0 left it, with no checksum to tell whether it was edited
    assert "--force" in fslkit("classify", *job, *model, "--csv", table, fails=True)
    for force in (["--force"], []):
        assert "Wrote 12 rows" in fslkit("classify", *job, *model, "--csv", table, *force)
        assert table.read_bytes().startswith(codecs.BOM_UTF8 + b"path,label,confidence\r\n")


@pytest.mark.parametrize(
    "content", [b"name,price\n", b"{}", b"\xff\xfe\0", b"path,label,confidence\na.png,cat,0.5,my note\n"]
)
def test_no_other_file_is_replaced(fslkit, job, tmp_path, content):
    (tmp_path / "mine.csv").write_bytes(content)
    assert "mine.csv exists" in fslkit("classify", *job, "--csv", tmp_path / "mine.csv", fails=True)
    assert (tmp_path / "mine.csv").read_bytes() == content


@pytest.mark.parametrize(("query", "message"), [("phtoos", "does not exist"), ("cut.jpg", "No query got")])
def test_a_job_with_no_labels_leaves_the_table(fslkit, job, model, tmp_path, query, message):
    table = tmp_path / "labels.csv"
    table.write_bytes(OLD_TABLE)
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    assert message in fslkit(
        "classify", job[0], tmp_path / query, *model, "--csv", table, "--force", fails=True
    )
    assert table.read_bytes() == OLD_TABLE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("suport queries", "suport is not a folder"),
        ("support queries querys", "querys does not exist"),
        ("support queries --model frozen-dino", "frozen-dinov2"),
        ("support queries --framing all", "Unknown framing"),
        ("support queries --csv support/図/図00.png/x.csv", "Cannot write"),
    ],
)
def test_a_typing_mistake_is_reported_before_torch_loads(job, tmp_path, arguments, message):
    code = "import sys, fslkit.cli\ntry: fslkit.cli.main()\nfinally: print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "classify", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert message in done.stderr and done.stdout.split()[-1] == "False"


def test_a_windows_pipe_takes_any_name_and_single_line_ends(fslkit, job, model, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    fslkit("classify", *job, *model)
    text = pipe.buffer.getvalue().decode("cp1252")
    assert "path,label,confidence\r\n" in text and "\r\r" not in text
    assert "café" in text and "\\u56f3" in text


def test_the_framing_is_passed_on(fslkit, job, model):
    usual, whole, crop = (
        fslkit("classify", *job, *model, *option)
        for option in ([], ["--framing", "whole"], ["--framing", "crop"])
    )
    assert usual == whole != crop


def test_a_shortened_check_says_so(fslkit, job, model, monkeypatch, tmp_path):
    monkeypatch.setattr(held_out, "REFINED_WORK", 12)
    refined = ["--set", "refine=10", "--transductive", "--csv", tmp_path / "labels.csv"]
    assert "held out only 2 examples, not 5" in fslkit("classify", *job, *model, *refined)


BY_NAME = """
import torch
from PIL import ImageColor
from fslkit.models.base import FewShotModel
from fslkit.models.registry import MODELS, Entry

class ByName(FewShotModel):
    uses_names = True

    def encode(self, images):
        return 255 * images.mean((2, 3))

    def score(self, support, labels, query, names):
        return -torch.cdist(query, torch.tensor([ImageColor.getrgb(name) for name in names]).float())

MODELS["by-name"] = Entry(ByName, {"backbone": "conv4"}, trains=False)
"""


def test_an_imported_method_labels_by_the_names_of_empty_folders(fslkit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(MODELS, "by-name", None)  # so that it is removed afterwards
    (tmp_path / "mine.py").write_text(BY_NAME)
    for name in ("blue", "red"):
        (tmp_path / "classes" / name).mkdir(parents=True)
    Image.new("RGB", (9, 9), "darkred").save("a.png")
    assert "a.png,red," in fslkit("classify", "classes", "a.png", "--import", "mine.py", "--model", "by-name")


def test_the_table_is_alone_on_standard_output(job, model, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fslkit", "classify", *map(str, job), *model])
    with pytest.raises(SystemExit):
        main()
    table, report = capsys.readouterr()
    assert [len(row) for row in csv.reader(io.StringIO(table))] == [3] * 13
    assert "Found 3 classes" in report and "leave-one-out" in report
