"""The calibrations that come with the frozen models."""

import pytest
import torch
from safetensors.torch import save_file

from fslkit import build
from fslkit.apply.classifier.calibrations import shipped_calibrations

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["frozen-dinov2", "frozen-swin", "frozen-aerial"])
def test_each_frozen_model_has_one_for_one_to_five_shots(name):
    model = build(name)
    for model.refine in (0, 10):
        for framing in ("whole", "crop"):
            assert list(shipped_calibrations(model, framing)) == [1, 2, 3, 4, 5]


def test_pictures_that_are_resized_in_another_way_have_none():
    assert shipped_calibrations(build("frozen-dinov2", preprocess="pretrained"), "whole") == {}


def test_it_follows_the_weights_and_not_their_file(tmp_path):
    model = build("frozen-dinov2")
    known, net = shipped_calibrations(model, "whole"), model.backbone.net
    save_file(net.state_dict(), tmp_path / "copy.safetensors")
    copy = build("frozen-dinov2", weights=str(tmp_path / "copy.safetensors"))
    assert shipped_calibrations(copy, "whole") == known != {}
    with torch.no_grad():
        net.pos_embed += 1e-7  # as another machine's rounding would
        assert shipped_calibrations(model, "whole") == known
        net.blocks[5].mlp.fc1.weight[0, 0] += 0.01
        assert shipped_calibrations(model, "whole") == {}
    copy.metric = "euclidean"
    assert shipped_calibrations(copy, "whole") == {}
