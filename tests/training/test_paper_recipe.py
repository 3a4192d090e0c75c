"""`paper` from scratch is what BiFRN's authors ran, and a run of 0.2.0 goes on as it began."""

import json
from dataclasses import replace

import pytest

from fslkit import FslkitError, load_dataset, train
from fslkit.training.plan import make_plan


@pytest.fixture(scope="module")
def photos():
    return load_dataset("airfields", "paper")


def test_random_crops_and_a_thousand_validation_episodes(photos):
    recipe = make_plan("bifrn", photos, 0, {}).recipe
    assert (recipe.augment, recipe.val_episodes, recipe.way) == ("crop", 1000, 30)
    assert recipe.episodes == 800  # 32 classes of 30 pictures make 32 twenties, which fill one episode


def test_whole_photos_keep_their_shape_and_cropped_ones_are_squashed(photos):
    cropped = replace(photos, prepare=replace(photos.prepare, crop=True))
    plans = [
        ("bifrn", photos, 0, {}),
        ("bifrn", cropped, 0, {}),
        ("bifrn", photos, 0, {"preprocess": "plain"}),
    ]
    assert [make_plan(*plan).model.backbone.resize for plan in plans] == [92, (92, 92), (92, 92)]


def test_a_run_of_an_earlier_release_is_found_by_the_command_that_made_it(toy, tmp_path):
    small = {"backbone": "conv4", "size": 32, "dim": 16, "out": tmp_path}
    former = {"start": "backbone", "patch_norm": "layer", "gate_ratio": 0.25, "augment": "none"}
    history = train("grcd", toy, **small, **former).history
    with pytest.raises(FslkitError, match="differs in"):
        train("grcd", toy, **small)

    info = json.loads((tmp_path / "run.json").read_text())
    info["outcome"]["environment"]["fslkit"], info["config"]["changes"] = "0.2.0", {}
    info["format"] = 2
    del info["config"]["settings"]["patch_norm"], info["config"]["settings"]["gate_ratio"]
    (tmp_path / "run.json").write_text(json.dumps(info))
    assert train("grcd", toy, **small).history == history
    with pytest.raises(FslkitError, match="differs in settings"):
        train("grcd", toy, **small, patch_norm="picture")
