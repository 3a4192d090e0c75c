"""Every method on every kind of backbone, beside frozen prototypes on the same one."""

from functools import partial

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from fslkit import FslkitError, build
from fslkit.models.registry import MODELS, choose_settings

KINDS = {
    "conv4": "conv4",
    "resnet": "timm:test_resnet",
    "convnext": "timm:test_convnext",
    "vit": "timm:test_vit",
    "swin": "swin",
    "aerial": "aerial",
    "clip": "clip:tiny",
    "module": nn.Sequential(nn.AvgPool2d(8), nn.Conv2d(3, 16, 1)),
}
MUST_LEARN = ["frn", "bifrn", "rrnet", "relationnet"]  # their comparisons say little until they are trained
ON_MAPS = ["grcd", "grcd-plus", *MUST_LEARN]
REFUSED = {  # each with a message
    **{name: {"aerial", "clip"} for name in ON_MAPS},
    **{name: {"aerial", "clip", "module"} for name in ("grcd", "grcd-plus")},  # they take two maps
    **{name: KINDS.keys() - {"conv4"} for name in ("maml", "protomaml")},
    "finetune": {"convnext", "aerial", "clip", "module"},
    "clip": KINDS.keys() - {"clip"},
}
LABELS = torch.arange(3).repeat(2)


@pytest.fixture(autouse=True)
def _small_named_backbones(monkeypatch):
    """Swin-T and DINOv2 by their own names, but narrow and shallow."""
    create = timm.create_model

    def small(name, **options):
        if name.startswith("swin"):
            options |= {"embed_dim": 12, "depths": (1, 1, 1, 2), "num_heads": (1, 1, 1, 1)}
        if "dinov2" in name:
            options |= {"embed_dim": 24, "depth": 2, "patch_size": 16, "init_values": 1.0}
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", small)


def vectors(model, images):
    return model.vector(model.encode(images))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_a_method_starts_from_what_its_frozen_baseline_sees(name, kind, tiny_clip):
    settings = tiny_clip if kind == "clip" else {"backbone": KINDS[kind], "size": 64}
    make = partial(build, pretrained=False, **settings)
    if kind in REFUSED.get(name, ()):
        with pytest.raises(FslkitError):
            make(name)
        return
    model, baseline = make(name, **{"mix": 1} if name == "clip" else {}), make("frozen-dinov2")
    classes = F.interpolate(torch.rand(3, 3, 4, 4).round(), model.backbone.size)
    support, query = (classes[LABELS] + 0.02 * torch.randn_like(classes[LABELS]) for _ in range(2))
    logits = model(support, LABELS, query)
    assert logits.shape == (6, 3) and logits.isfinite().all()
    if name not in ON_MAPS or (name == "grcd-plus" and kind in ("vit", "swin", "resnet")):
        assert_close(vectors(model, query), vectors(baseline, query), atol=1e-4, rtol=0)
    if name in MUST_LEARN:
        last_map = make("frozen-swin", stages=[-2, -1]).backbone if kind != "module" else baseline.backbone
        assert_close(model.backbone(query)[-1], last_map(query)[-1])
    else:
        assert logits.argmax(1).tolist() == baseline(support, LABELS, query).argmax(1).tolist()


def test_stages_that_are_given_or_that_a_method_needs_are_kept():
    assert choose_settings("linear-probe", {"backbone": "dinov2"})["stages"] == []
    assert choose_settings("linear-probe", {"backbone": "dinov2", "stages": "-2,-1"})["stages"] == [-2, -1]
    assert choose_settings("linear-probe", {})["stages"] == [-2, -1]  # so it shares GRCD-Net's stored maps
    assert choose_settings("grcd", {"backbone": "dinov2"})["stages"] == [-2, -1]
    assert choose_settings("linear-probe", {"backbone": nn.Flatten(), "stages": []})["stages"] == []
