"""No work of a person's is lost to `classify`, and its commands can be repeated."""

import shutil
import sys
from pathlib import Path

import pytest

from fslkit import Classifier, FslkitError, list_pictures
from fslkit.apply.classifier.learner import Learner


@pytest.fixture(autouse=True)
def _in_the_job_s_folder(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("option", "name"), [("--csv", "labels.csv"), ("--review", "review.html")])
def test_an_edited_output_stops_the_command_before_its_work(fslkit, model, option, name):
    command, file = ["classify", "support", "queries", *model, option, name], Path(name)
    fslkit(*command)
    fslkit(*command)
    first = file.read_bytes()
    file.write_bytes(mine := first.replace(b"cmd", b"cat"))
    assert f"{name} exists, and has been changed" in fslkit(*command, "--save", "mine", fails=True)
    assert file.read_bytes() == mine and not Path("mine").exists()
    fslkit(*command, "--force")
    assert file.read_bytes() == first


def test_the_loop_repeats_and_sorts_a_corrected_photo_anew(fslkit, model, monkeypatch):
    start = ["classify", "support", "queries", *model, "--save", "mine", "--sort-into", "sorted"]
    fslkit(*start)
    photo = list_pictures("queries")[0]
    Path("fix.csv").write_text(f"path,label\n{photo.name},new\n", encoding="utf-8")
    for _ in range(2):
        fslkit("classify", "mine", "queries", "--corrections", "fix.csv", *start[-4:])
    assert [copy.parent.name for copy in Path("sorted").glob(f"*/{photo.name}")] == ["new"]
    assert len(list(Path("sorted").glob("*/*"))) == 12
    with monkeypatch.context() as patch:
        patch.delattr(Learner, "fit_examples")  # it stops before that
        assert "mine holds your answers" in fslkit(*start, fails=True)
    for output in (["--csv", "mine"], ["--corrections", "fix.csv", "--save", "fix.csv"]):
        assert "is an input" in fslkit("classify", "mine", "queries", *output, "--force", fails=True)
    assert "new" in Classifier.load("mine").classes_
    fslkit(*start, "--force")
    assert "new" not in Classifier.load("mine").classes_


def test_python_has_force_too_but_never_for_a_photo(frozen):
    fitted = Classifier(frozen).fit("support")
    labels = fitted.label("queries")
    for write, name in {labels.to_csv: "a.csv", labels.review: "a.html", fitted.save: "a.bin"}.items():
        Path(name).write_text("mine")
        with pytest.raises(FslkitError, match=f"{name} exists"):
            write(name)
        write(name, force=True)
        write(name)
    for picture in (list_pictures("queries")[0], list_pictures("support")[0]):
        with pytest.raises(FslkitError, match="is an input"):
            labels.to_csv(picture, force=True)
    with pytest.raises(FslkitError, match="is an input"):
        fitted.save(picture, force=True)
    Path("elsewhere").mkdir()
    fitted.save(shutil.copy("a.bin", "elsewhere"))  # a classifier is known by itself, with no list


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_every_output_has_the_usual_mode(fslkit, model):
    list_pictures("queries")[0].chmod(0o400)
    outputs = ["--csv", "o/a.csv", "--save", "o/mine", "--review", "o/a.html", "--sort-into", "o/sorted"]
    fslkit("classify", "support", "queries", *model, *outputs)
    Path("o/plain").touch()
    assert len({file.stat().st_mode for file in Path("o").rglob("*") if file.is_file()}) == 1


def test_correcting_only_the_sample_s_mistakes_does_not_flatter_the_check(frozen):
    """Two of these labels are nothing that a model could learn from the other photos."""
    fitted, photos = Classifier(frozen).fit("support"), list_pictures("queries")
    truth = ["one of a kind", "another", *fitted.predict(photos)[2:]]
    assert fitted.label(photos).check(photos, truth).right == 10
    check = fitted.correct(photos[:2], truth[:2]).label(photos).check(photos, truth)
    assert check.total == 12 and {"one of a kind", "another"} <= {true for true, _ in check.confusions}
    assert fitted.predict(photos[:2]).tolist() == truth[:2]
