"""A record says what made it, and a test holds nothing that was trained on."""

import shlex
import shutil
import string
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import torch
from torch import nn

from fslkit import FslkitError, build, encode, evaluate, load_dataset, train
from fslkit.analysis import ledger
from fslkit.profiles import PROFILES
from fslkit.results import read_results

FROZEN = {"backbone": "conv4", "size": 16}
SET = ["--set", "backbone=conv4", "--set", "size=16"]


@pytest.fixture(scope="module")
def run(toy):
    return train("protonet", toy, size=16)


@pytest.fixture
def thin_quick(monkeypatch):
    """So that `quick` thins even a small dataset."""
    monkeypatch.setitem(PROFILES, "quick", replace(PROFILES["quick"], images=8, per_class=8))


@pytest.mark.parametrize(
    ("trained", "tested", "profile", "thinned"),
    [
        ("paper", "paper", "paper", False),
        ("paper", "quick", "quick", True),
        ("paper", "smoke", "smoke", True),
        ("quick", "paper", "quick", False),
        ("smoke", "paper", "smoke", False),
    ],
)
def test_a_record_has_the_lower_profile(run, toy_folder, thin_quick, trained, tested, profile, thinned):
    run = replace(run, config=run.config | {"profile": trained})
    result = evaluate(run, load_dataset(toy_folder, tested).test, episodes=2)
    facts = result.facts
    assert (facts["profile"], facts["data_profile"], facts["training"]["profile"]) == (
        profile,
        tested,
        trained,
    )
    assert facts["thinned"] == ("thinned data" in repr(result)) == thinned


def test_the_first_few_pictures_are_thinned_data(toy_folder):
    model, images = build("frozen-swin", **FROZEN), load_dataset(toy_folder, "paper").test
    assert "thinned data" in repr(evaluate(model, images.first(9), episodes=2))
    assert "thinned data" not in repr(evaluate(model, images.first(10), episodes=2))


def test_a_changed_split_is_said_and_has_no_command(run, toy):
    model, splits = build("frozen-swin", **FROZEN), toy.splits
    swapped = replace(toy, splits={**splits, "val": splits["test"], "test": splits["val"]})
    usual, changed = evaluate(model, toy.test), evaluate(model, swapped.test)
    assert ledger.command(usual) and "changed split" not in repr(usual)
    assert not ledger.command(changed) and "changed split" in repr(changed)
    fewer = train("protonet", replace(toy, splits={**splits, "train": splits["train"][:3]}), size=16)
    assert ledger.command(evaluate(run, toy.test)) and not ledger.command(evaluate(fewer, toy.test))


def test_what_only_python_can_give_has_no_command(run, toy):
    model = build("frozen-swin", **FROZEN)
    arrays = load_dataset((torch.rand(50, 3, 8, 8), torch.arange(5).repeat(10)), "smoke")
    for result in [
        evaluate(model, arrays.test),
        evaluate(model, toy.test, features=-encode(model, toy.test)),
        evaluate(build("frozen-swin", backbone=nn.Flatten(), size=16), toy.test),
        evaluate(run.model, toy.test),
    ]:
        assert ledger.command(result) == ""


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    "options",
    [
        ["--dataset", "scenes", "--profile", "smoke", "--bands", "4,3,2", "--range", "0,3000"],
        ["--dataset", "scenes", "--profile", "quick", "--bands", "1,2,3", "--framing", "crop"],
        pytest.param(
            ["--dataset", "glyphs", "--profile", "smoke", "--framing", "crop"], marks=pytest.mark.slow
        ),
    ],
)
def test_a_command_gives_the_same_pictures_and_answers(fslkit, tmp_path, monkeypatch, thin_quick, options):
    monkeypatch.chdir(tmp_path)
    random = np.random.RandomState(0)
    for index in range(60):
        (folder := tmp_path / "scenes" / f"class{index % 6}").mkdir(parents=True, exist_ok=True)
        with rasterio.open(folder / f"{index}.tif", "w", "GTiff", 12, 8, 4, dtype="uint16") as file:
            file.write(random.randint(0, 5000, (4, 8, 12), "uint16"))
    fslkit("evaluate", "frozen-swin", *options, *SET, "--shot", 2, "--episodes", 9, "--json", "a.json")
    (first,) = read_results(tmp_path / "a.json")
    fslkit(*shlex.split(ledger.command(first))[1:], "--json", "b.json")
    (again,) = read_results(tmp_path / "b.json")
    assert again.facts["fingerprint"] == first.facts["fingerprint"]
    assert again.accuracies.tolist() == first.accuracies.tolist()


def test_a_command_trains_as_the_run_did(run, toy_folder):
    run = replace(run, config=run.config | {"processes": 2})
    result = evaluate(run, load_dataset(toy_folder, "smoke", framing="crop").test)
    training, test = ledger.command(result).split(" && ")
    assert training.startswith("torchrun --nproc-per-node 2 -m fslkit train")
    assert "--framing whole" in training and "--framing crop" in test


def test_every_way_is_tested(fslkit, toy_folder, tmp_path):
    ways = ["--way", 3, "--way", 5, "--profile", "smoke", "--json", tmp_path / "r.json"]
    fslkit("evaluate", "frozen-swin", "--dataset", toy_folder, *SET, *ways)
    shapes = [(result.facts["way"], result.facts["shot"]) for result in read_results(tmp_path / "r.json")]
    assert shapes == [(3, 1), (3, 5), (5, 1), (5, 5)]


def test_small_and_capital_letters_are_other_classes():
    data = load_dataset((torch.rand(52 * 6, 3, 8, 8), list(string.ascii_letters) * 6))
    run = train("protonet", data, size=16, episodes=2, shot=1, val_shot=1, val_episodes=2)
    assert {name.swapcase() for name in data.test.classes} & set(data.train.classes)
    assert evaluate(run, data.test, episodes=2).facts["split"] == "test"


def test_a_training_class_is_still_known_in_another_spelling(run, toy, tmp_path, make_folder):
    names = [toy.train.classes[0].replace("class", "Class_"), "b", "c", "d", "e"]
    with pytest.raises(FslkitError, match="trained on 1 of the test classes"):
        evaluate(run, load_dataset(make_folder(tmp_path, names), "smoke").test)


@pytest.mark.parametrize("later", ["val/c", "test/e", "test/j"])
@pytest.mark.parametrize("profile", ["smoke", "quick"])
def test_a_copy_that_a_profile_does_not_reach_is_not_trained_on(
    tmp_path, make_folder, thin_quick, profile, later
):
    for seed, (split, classes) in enumerate({"train": "ab", "val": "cd", "test": "efghij"}.items()):
        make_folder(tmp_path / split, classes, count=20, seed=seed)
    shutil.copy(tmp_path / "train/a/a00.png", tmp_path / later / "z.png")
    trained, whole = load_dataset(tmp_path, profile).train, load_dataset(tmp_path, "paper")
    assert tmp_path / later / "z.png" in whole.val.paths + whole.test.paths
    assert not set(trained.checksums) & set(whole.val.checksums + whole.test.checksums)
