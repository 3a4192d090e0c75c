"""How each backbone resizes pictures. stored/format2-pictures.json is what fslkit 0.2.0 stored and saw."""

import json
from pathlib import Path

import numpy as np
import open_clip
import pytest
import timm
import torch
from PIL import Image
from torch.testing import assert_close

from fslkit import Classifier, FslkitError, build, encode, evaluate, older_formats
from fslkit.analysis import ledger
from fslkit.data.transforms import frame, to_batch
from fslkit.models.registry import choose_settings, rebuild
from fslkit.results import read_results, write_records

PICTURE = Image.fromarray(np.random.RandomState(0).randint(0, 256, (90, 130, 3), "uint8"))
STORED = json.loads((Path(__file__).parents[1] / "stored" / "format2-pictures.json").read_text())


def seen(backbone):
    return (to_batch([frame(PICTURE, backbone, "crop")])[0] - backbone.mean) / backbone.std


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("mode", "share"), [("center", 0.95), ("center", 1.15), ("squash", 0.9)])
def test_a_timm_model_sees_what_timm_would_give_it(interpolation, mode, share):
    backbone = build("timm:test_resnet", size=64, pretrained=False).backbone
    backbone.net.pretrained_cfg |= {"interpolation": interpolation, "crop_mode": mode, "crop_pct": share}
    backbone.set_preprocess("pretrained")
    config = timm.data.resolve_model_data_config(backbone.net, {"input_size": (3, 64, 64)})
    assert_close(seen(backbone), timm.data.create_transform(**config)(PICTURE))


def test_a_model_that_was_trained_with_a_border_gets_one():
    backbone = build("timm:test_resnet", size=64, pretrained=False).backbone
    backbone.net.pretrained_cfg |= {"crop_mode": "border", "crop_pct": 1.0}
    backbone.set_preprocess("pretrained")
    white = Image.new("RGB", (128, 64), "white")
    config = timm.data.resolve_model_data_config(backbone.net, {"input_size": (3, 64, 64)})
    ours = (to_batch([frame(white, backbone, "crop")])[0] - backbone.mean) / backbone.std
    assert (ours - timm.data.create_transform(**config)(white)).abs().mean() < 0.01


def test_that_is_the_default_for_timm_and_clip(tiny_clip):
    backbone = build("timm:test_vit", pretrained=False).backbone
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(backbone.net))
    assert_close(seen(backbone), theirs(PICTURE))
    theirs = open_clip.create_model_and_transforms("tiny", tiny_clip["weights"])[2]
    assert_close(seen(build("clip", **tiny_clip).backbone), theirs(PICTURE))


@pytest.mark.parametrize(
    "stored",
    [pytest.param(one, marks=[pytest.mark.slow] * one["model"].startswith("frozen")) for one in STORED],
    ids=lambda one: one["settings"]["backbone"],
)
def test_a_stored_model_sees_what_it_saw(stored, tiny_clip):
    backbone = rebuild(stored["model"], older_formats.settings(stored["settings"])).backbone
    for framing, pixels in stored["pixels"].items():
        assert np.asarray(frame(PICTURE, backbone, framing))[backbone.size // 2, :12, 0].tolist() == pixels


@pytest.mark.parametrize("stored", STORED, ids=lambda one: one["settings"]["backbone"])
def test_only_timm_and_clip_have_other_settings_than_they_had(stored):
    name, settings = stored["model"], stored["settings"]
    changed = settings["backbone"].startswith(("timm:", "clip"))
    assert (choose_settings(name, settings) != older_formats.settings(settings)) == changed


def test_each_way_has_its_own_features_and_is_recorded_and_saved(tiny_clip, toy, toy_folder, tmp_path):
    new, old = (build("clip", mix=1, **tiny_clip | how) for how in ({}, {"preprocess": "plain"}))
    assert not torch.allclose(encode(new, toy.test), encode(old, toy.test), atol=1e-4)
    assert "preprocess" not in ledger.command(evaluate(new, toy.test))
    result = evaluate(old, toy.test)
    unnamed = {name: value for name, value in result.facts["settings"].items() if name != "preprocess"}
    write_records(tmp_path / "r.json", [result.record() | {"format": 2, "settings": unnamed}])
    (as_stored_before,) = read_results(tmp_path / "r.json")
    assert "--set preprocess=plain" in ledger.command(as_stored_before)
    assert as_stored_before.facts == result.facts
    examples = [next(folder.iterdir()) for folder in sorted(toy_folder.iterdir())[:2]]
    Classifier(new).fit(examples, ["a", "b"]).save(tmp_path / "saved")
    assert Classifier.load(tmp_path / "saved").model_.backbone.interpolation == "bicubic"


@pytest.mark.parametrize(("backbone", "way"), [("conv4", "pretrained"), ("timm:test_vit", "best")])
def test_a_way_that_a_backbone_lacks_is_refused(backbone, way):
    with pytest.raises(FslkitError, match="Unknown preprocess"):
        build("protonet", backbone=backbone, preprocess=way, pretrained=False)
