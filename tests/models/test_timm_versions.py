"""What a run stores must not depend on timm's version. .ci/run repeats these tests on Colab's."""

import copy

import pytest
import timm
import torch
from torch.testing import assert_close

from fslkit.models.backbones import TimmBackbone
from fslkit.models.timm_versions import prune, resize_swin, windows_are_short


def small_swin(size=224):
    return timm.models.SwinTransformer(size, embed_dim=8, depths=[2] * 4, num_heads=[1] * 4, num_classes=0)


def maps(net, images, indices):
    return net.eval().forward_intermediates(images, indices=indices, norm=True, intermediates_only=True)


@pytest.mark.parametrize("stages", [[-2, -1], [-3, -2]], ids=str)
@pytest.mark.parametrize("name", ["swin", "test_vit", "test_convnext", "test_efficientnet"])
def test_pruning_keeps_the_maps_and_only_the_weights_that_they_need(name, stages):
    whole = small_swin(64) if name == "swin" else timm.create_model(name, num_classes=0)
    size = 64 if name == "swin" else 160
    images, net = torch.rand(1, 3, size, size), copy.deepcopy(whole)
    depth = len(maps(whole, images, None))
    indices = [depth + stage for stage in stages]
    prune(net, indices, size)
    pruned = maps(net, images, indices)
    assert_close(pruned, maps(whole, images, indices))
    sum(one.sum() for one in pruned).backward()
    assert [key for key, weight in net.named_parameters() if weight.grad is None] == []


def test_weights_stored_with_a_layer_that_is_now_pruned_load_and_others_do_not():
    backbone = TimmBackbone("test_convnext", [-1], 64, "", load=False)
    stored = backbone.state_dict() | {"net.head.norm.weight": torch.ones(64)}  # as timm 1.0.28 left it
    assert copy.deepcopy(backbone).load_state_dict(stored).unexpected_keys == []
    with pytest.raises(RuntimeError, match="net.stranger"):
        backbone.load_state_dict(stored | {"net.stranger": torch.ones(1)})


def test_swin_s_windows_fit_odd_grids():
    net = resize_swin(small_swin(), 84)
    assert [stage.blocks[0].window_size for stage in net.layers] == [(7, 7), (7, 7), (6, 6), (3, 3)]
    assert [one.shape[-1] for one in maps(net, torch.rand(1, 3, 84, 84), None)] == [21, 11, 6, 3]
    assert not windows_are_short(net)
    net.layers[-1].blocks[0].input_resolution = (2, 2)
    assert windows_are_short(net)


@pytest.mark.slow
def test_a_backbone_at_84_pixels_stores_the_same_shapes_on_any_timm():
    stored = TimmBackbone("swin_tiny_patch4_window7_224", [3], 84, "", load=False).state_dict()
    assert stored["net.layers.2.blocks.0.attn.relative_position_bias_table"].shape == (11 * 11, 12)
    assert "net.norm.weight" not in stored
