"""GRCD-Net's head, and our variant of it, start from what the backbone knows."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fslkit import build
from fslkit.models.base import cosine, to_tokens
from fslkit.models.grcd.plus import weighted_mean

LABELS = torch.tensor([0, 1, 2, 1])


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def alike_in_angle(start, variant):
    """The correlation between the cosines of F_g and those of the backbone's own mean tokens."""
    model = build("grcd", backbone="conv4", size=112, dim=64, start=start, variant=variant)
    maps = [torch.randn(60, 64, 1, 1) + 0.3 * torch.randn(60, *shape) for shape in model.backbone.shapes]
    own, head = F.layer_norm(to_tokens(maps[1]), [64]).mean(1), model.embed(maps)[:, 0]
    pairs = torch.triu_indices(60, 60, 1).unbind()
    return torch.corrcoef(torch.stack([cosine(v, v)[pairs] for v in (own, head)]))[0, 1].item()


@pytest.mark.parametrize("variant", ["M1", "M2", "M4"])
def test_the_head_starts_with_the_backbone_s_angles(variant):
    assert alike_in_angle("random", variant) < 0.9 < 0.98 < alike_in_angle("live", variant)


def first_gradients(**settings):
    """The size of each part's gradient on a first episode, as a share of the largest part's."""
    model = build("grcd", pretrained=False, **settings).train()
    maps = [0.2 * torch.randn(8, c, 1, 1) + torch.randn(8, c, h, w) for c, h, w in model.backbone.shapes]
    support, query = [[stage[rows] for stage in maps] for rows in (slice(4), slice(4, 8))]
    with torch.enable_grad():
        model.loss(support, LABELS, query, LABELS)[0].backward()
    parts = {"detail_tokens": model.detail_tokens, "global_tokens": model.global_tokens}
    owners = {f"grc.{n}": block for n, block in enumerate(model.grc)} | {"pdm": model.pdm.encoder}
    for owner, module in (owners | {"igr": model.igr}).items():
        parts |= {f"{owner}.{name}": part for name, part in module.named_children()}
    sizes = {
        name: torch.stack([p.grad.norm() for p in part.parameters()]).norm().item()
        for name, part in parts.items()
    }
    return {name: size / max(sizes.values()) for name, size in sizes.items()}


def test_only_what_the_equations_leave_dead_starts_without_a_gradient():
    """Nothing reads the last detail CLS token. An earlier one is read, but as one token in 197."""
    shares = first_gradients()
    assert {name for name, share in shares.items() if share < 1e-4} == {"grc.2.d2g"}


def test_a_layer_norm_on_each_patch_and_an_idle_start_do_starve_the_gates_and_igr():
    shares = first_gradients(start="backbone", patch_norm="layer")
    assert max(shares[name] for name in ("grc.0.gate", "grc.2.gate", "igr.cross_attention")) < 1e-4


def test_a_gate_is_not_undone_before_the_patches_are_compared():
    model, feature_map = build("grcd", backbone="conv4", size=32, dim=16), torch.randn(1, 64, 4, 4)
    half_shut = torch.tensor([1.0, 0.1]).repeat_interleave(8).view(1, 16, 1)
    model.grc[0].gate.register_forward_hook(lambda *_: half_shut)
    for block in model.grc[1:]:
        block.gate = None
    lengths = model.pdm.encode(model.extract([feature_map, torch.randn(1, 64, 2, 2)])[1])[0].norm(dim=1)
    assert (lengths[8:].mean() / lengths[:8].mean()).item() == pytest.approx(0.1, rel=0.25)


def test_igr_moves_the_queries_from_the_start_and_the_encoders_change_nothing():
    model, tokens = build("grcd", backbone="conv4", size=32, dim=16), F.layer_norm(torch.randn(5, 16), [16])
    step = model.igr.decode(tokens, model.igr.encoder(tokens)) - tokens
    assert_close(step.norm(dim=1), 0.1 * tokens.norm(dim=1), rtol=0.01, atol=0)
    assert_close(model.igr.encoder(tokens), tokens, atol=1e-4, rtol=0)
    assert_close(model.pdm.encoder(tokens[None])[0], tokens, atol=1e-4, rtol=0)


def test_a_long_token_counts_no_more_than_the_others():
    model, feature_map = build("grcd", backbone="conv4", size=32, dim=16), torch.randn(1, 64, 4, 4)
    stretched = feature_map.clone()
    stretched[..., 1, 2] *= 100
    assert_close(model.detail_tokens(stretched), model.detail_tokens(feature_map), atol=1e-4, rtol=0)


@pytest.mark.parametrize("backbone", ["swin", "dinov2"])
def test_plus_starts_as_its_frozen_backbone(backbone):
    plus, frozen = build("grcd-plus", backbone=backbone), build(f"frozen-{backbone}")
    episode = (F.interpolate(torch.rand(4, 3, 7, 7), 224), LABELS, torch.rand(1, 3, 224, 224))
    assert_close(plus(*episode) / plus.scale, frozen(*episode) / frozen.scale, atol=1e-5, rtol=0)


def test_the_gate_of_plus_is_a_mask_and_its_level_does_not_matter():
    feature_map, gate = torch.randn(2, 3, 4, 4), torch.zeros(2, 1, 4, 4)
    gate[..., :2, :] = 1
    for level in (1.0, 0.1):
        assert_close(
            weighted_mean(feature_map, level * gate), feature_map[..., :2, :].mean((2, 3)), atol=1e-4, rtol=0
        )
