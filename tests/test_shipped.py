"""The shipped weights open, answer as they did when they were tested, and have their records."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import timm
from safetensors.torch import load_file

from fslkit import FslkitError, Lesson, load_run, train
from fslkit.analysis import ledger
from fslkit.models.catalogue import shipped_runs
from fslkit.probes import answers_probe
from fslkit.profiles import PROFILES
from fslkit.storage import shipped

ROOT = Path(__file__).parents[1]
ANSWERS = json.loads((Path(__file__).parent / "stored" / "shipped-answers.json").read_text())


def test_all_are_pinned_and_small():
    assert list(shipped_runs()) == list(ANSWERS)
    assert sum(file.stat().st_size for file in shipped("weights").rglob("*")) < 55e6


@pytest.mark.parametrize("name", ANSWERS)
def test_it_answers_fixed_pictures_as_it_did(name):
    assert answers_probe(load_run(name).model)["answers"] == pytest.approx(ANSWERS[name], rel=1e-3)


def test_the_list_has_each_one_s_accuracy_and_command(fslkit):
    listed = fslkit("models")
    for name in ANSWERS:
        results = ledger.shipped_results(name)
        assert {f"shipped:{r.facts['model']}-{r.facts['dataset']}" for r in results} == {name}
        assert [(r.facts["way"], r.facts["shot"]) for r in results[:2]] == [(5, 1), (5, 5)]
        assert all(words in listed for words in (name, repr(results[1]), ledger.command(results[0])))


def test_a_shipped_name_goes_where_a_folder_does(fslkit, toy_folder):
    data = ["--dataset", toy_folder, "--profile", "smoke"]
    assert "trained on dogs" in fslkit("evaluate", "shipped:bifrn-dogs", *data)
    assert "shipped:bifrn-dogs: trained on dogs" in fslkit("compare", "shipped:bifrn-dogs", *data)
    assert "class00" in fslkit(
        "classify", toy_folder, toy_folder / "class00", "--model", "shipped:bifrn-dogs"
    )
    with pytest.raises(FslkitError, match="Did you mean shipped:bifrn-dogs"):
        load_run("shipped:bifrn-dog")


@pytest.mark.parametrize("warmup", [2, 1])
def test_a_small_copy_leaves_out_only_a_backbone_that_did_not_change(warmup, toy, keep_last, tmp_path):
    settings = {"backbone": "timm:test_resnet", "size": 64, "warmup": warmup}
    with pytest.MonkeyPatch.context() as patch:  # this backbone is drawn from the seed, and not downloaded
        create = timm.create_model
        patch.setattr("fslkit.models.backbones._downloaded", lambda *_: {})
        patch.setattr(timm, "create_model", lambda name, pretrained=False, **options: create(name, **options))
        run, copy = train("grcd-plus", toy, **settings), tmp_path / "copy"
        runpy.run_path(str(ROOT / "scripts" / "release" / "ship.py"))["small_copy"](run.folder, copy)
        names = load_file(copy / "weights.safetensors")
        assert any(name.startswith("backbone.") for name in names) == (warmup == 1)
        expected = answers_probe(run.model)["answers"]
        assert answers_probe(load_run(copy).model)["answers"] == pytest.approx(expected, rel=1e-2)
        if warmup == 2:
            patch.setattr(
                timm,
                "create_model",
                lambda name, pretrained=False, **options: create(name, **options).apply(zero),
            )
            with pytest.raises(FslkitError, match="not those that copy was trained on"):
                load_run(copy)


def zero(module):
    for parameter in module.parameters():
        parameter.data.zero_()


def test_a_lesson_uses_a_shipped_run_only_where_it_is_the_one_asked_for(monkeypatch):
    lesson = Lesson("mine", "airfields", "smoke")
    monkeypatch.setattr("fslkit.course.lesson.train", lambda model, *_, **__: f"trained {model}")
    lesson.data = replace(lesson.data, name="dogs")
    assert lesson.trained("bifrn").folder == shipped_runs()["shipped:bifrn-dogs"]
    assert lesson.trained("bifrn", seed=1) == "trained bifrn"
    assert lesson.trained("relationnet") == "trained relationnet"
    lesson.data = replace(lesson.data, profile=PROFILES["paper"])
    assert lesson.trained("bifrn") == "trained bifrn"
