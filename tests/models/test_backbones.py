import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from fslkit import FslkitError, build, load_dataset
from fslkit.data.transforms import Pictures


@pytest.mark.parametrize(
    ("name", "shape", "vector"), [("conv4", (64, 5, 5), 1600), ("resnet12", (640, 5, 5), 640)]
)
def test_the_scratch_backbones_at_84_pixels(name, shape, vector):
    assert build("frn", backbone=name).backbone.shapes == [shape]
    assert build("protonet", backbone=name).encode(torch.rand(1, 3, 84, 84)).shape == (1, vector)


@pytest.mark.parametrize("head", ["grcd", "rrnet", "bifrn", "frn", "relationnet", "matchingnet"])
@pytest.mark.parametrize(
    ("backbone", "size"),
    [("resnet12", 32), ("timm:test_vit", 48), ("timm:test_convnext", 96), ("timm:test_resnet", 32)],
)
@pytest.mark.slow
def test_every_head_trains_on_any_backbone_and_grid(head, backbone, size):
    model = build(head, backbone=backbone, size=size, pretrained=False).train()
    model.backbone.freeze(False)
    logits = model(torch.rand(2, 3, size, size), torch.arange(2), torch.rand(3, 3, size, size))
    logits.sum().backward()
    assert logits.shape == (3, 2) and logits.isfinite().all()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


@torch.no_grad()
def test_frozen_swin_is_timm_s_pooled_output_even_in_training_mode():
    images, model = torch.rand(2, 3, 224, 224), build("frozen-swin").train()
    plain = timm.create_model("swin_tiny_patch4_window7_224.ms_in1k", pretrained=True, num_classes=0).eval()
    mean, std = (torch.tensor(plain.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    assert_close(model.encode(images), plain((images - mean) / std))


def test_the_literal_stages_and_odd_grids_of_swin():
    assert build("grcd", pretrained=False, stages="2,3").backbone.shapes == [(192, 28, 28), (384, 14, 14)]
    model = build("grcd", pretrained=False, size=84)
    assert model.backbone.shapes == [(384, 6, 6), (768, 3, 3)]
    assert model.encode(torch.rand(1, 3, 84, 84)).shape == (1, 4, 256)


def test_a_local_weights_file_is_loaded(tiny_timm):
    model = build("timm:test_resnet", weights=tiny_timm["weights"], seed=5)
    assert torch.equal(model.backbone.net.conv1[0].weight, load_file(tiny_timm["weights"])["conv1.0.weight"])


def test_another_model_s_weights_are_refused(tiny_timm):
    with pytest.raises(FslkitError, match="Could not load the weights of test_vit"):
        build("timm:test_vit", weights=tiny_timm["weights"])


def test_a_seed_fixes_the_model_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    assert_close(build("bifrn", seed=1).state_dict(), build("bifrn", seed=1).state_dict())
    assert not torch.equal(build("bifrn", seed=1).fsrm.qkv.weight, build("bifrn", seed=2).fsrm.qkv.weight)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("protonets", {}, "Unknown model 'protonets'. Did you mean protonet. Choose from: grcd"),
        ("timm:no_such_net", {}, "timm has no model 'no_such_net'"),
        ("timm:resnet18.no_such_tag", {}, "timm has no model"),
        ("frozen-swin", {"weights": "gone.safetensors"}, "gone.safetensors does not exist"),
        ("protonet", {"depth": 3}, "Unknown setting 'depth'"),
        ("protonet", {"backbone": "vgg"}, "Unknown backbone 'vgg'"),
        ("rrnet", {"feam": "maybe"}, "feam must be true or false"),
        ("grcd", {"backbone": "conv4", "stages": "3,9"}, "from 1 to 4"),
        ("grcd", {"backbone": "conv4", "stages": "3"}, "takes 2 stages"),
        ("grcd", {"backbone": "conv4", "variant": "M5"}, "Unknown variant"),
        ("grcd", {"backbone": "conv4", "blocks": 0}, "blocks must be a whole number from 1"),
    ],
)
def test_a_bad_setting_is_named(name, settings, message):
    with pytest.raises(FslkitError, match=message):
        build(name, **settings)


@pytest.mark.slow
@torch.no_grad()
def test_the_real_aerial_backbone_ignores_quarter_turns_and_tells_scenes_apart():
    model, images = build("frozen-aerial"), load_dataset("airfields", "smoke").test
    first, other = Pictures(images, model.backbone)([0, 7])
    features = model.encode(torch.stack([first, first.rot90(1, (1, 2)), other]))
    assert features.shape == (3, 384 + 384 + 768)
    torch.testing.assert_close(features[0], features[1], atol=1e-5, rtol=0)
    assert features[0] @ features[0] == pytest.approx(1, abs=1e-4) and features[0] @ features[2] < 0.95


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("timm:test_vit", {"size": 40}, "test_vit does not run at size 40.*trained at size=160"),
        ("frn", {"backbone": "timm:test_vit", "size": 40}, "gives no feature maps at size 40"),
        pytest.param("timm:maxvit_nano_rw_256", {"size": 84}, "trained at size=256", marks=pytest.mark.slow),
        pytest.param("frn", {"backbone": "timm:hiera_tiny_224"}, "Choose another", marks=pytest.mark.slow),
    ],
)
def test_what_a_timm_model_cannot_do_is_named(name, settings, message):
    with pytest.raises(FslkitError, match=message):
        build(name, pretrained=False, **settings)
