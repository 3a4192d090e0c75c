"""Eq. 5 to 21 of GRCD-Net, each against plain loops on small tensors."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fslkit import build
from fslkit.analysis.inspection import count_multiply_adds, count_parameters, watch
from fslkit.models.grcd.grc import GRCBlock, SpatialGate
from fslkit.models.grcd.igr import IGR
from fslkit.models.grcd.pdm import PDM

D, HEADS = 8, 2
LABELS = torch.tensor([1, 0, 1, 2, 1])


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def shaken(module):
    """Biases start at 0 and norms at 1, which would hide a mix-up."""
    for parameter in module.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    return module.eval()


def attend(layer, queries, keys):
    (wq, wk, wv), (bq, bk, bv) = layer.in_proj_weight.chunk(3), layer.in_proj_bias.chunk(3)
    width, rows = D // HEADS, []
    for query in queries:
        heads = []
        for head in range(HEADS):
            part = slice(head * width, (head + 1) * width)
            votes = [math.exp((wq @ query + bq)[part] @ (wk @ key + bk)[part] / width**0.5) for key in keys]
            heads.append(sum(vote * (wv @ key + bv)[part] for vote, key in zip(votes, keys)) / sum(votes))
        rows.append(layer.out_proj(torch.cat(heads)))
    return torch.stack(rows)


def bilinear(grid, height, width):
    def neighbours(index, old, new):
        position = min(max((index + 0.5) * old / new - 0.5, 0), old - 1)
        low = int(position)
        return [(low, 1 - (position - low)), (min(low + 1, old - 1), position - low)]

    return [
        sum(
            a * b * grid[y][x]
            for y, a in neighbours(i, len(grid), height)
            for x, b in neighbours(j, len(grid[0]), width)
        )
        for i in range(height)
        for j in range(width)
    ]


def test_eq_5_6_gate_and_upsampling():
    gate, patches = shaken(SpatialGate(D, 6, (2, 3), (5, 4))), torch.randn(6, D)
    coarse = [[1 / (1 + math.exp(-gate.mlp(patches[3 * y + x]))) for x in range(3)] for y in range(2)]
    assert_close(gate(patches[None])[0, :, 0], torch.tensor(bilinear(coarse, 5, 4)))


@pytest.mark.parametrize("gated", [True, False])
@pytest.mark.parametrize("rescale", [True, False])
def test_eq_7_to_10_guidance_and_cross_attention(gated, rescale):
    block = shaken(GRCBlock(D, HEADS, 16, SpatialGate(D, 6, (2, 2), (3, 3)) if gated else None, rescale))
    x_global, x_detail = torch.randn(1, 5, D), torch.randn(1, 10, D)
    (c_g, *p_g), (c_d, *p_d) = block.global_block(x_global)[0], block.detail_block(x_detail)[0]
    weights = block.gate(torch.stack(p_g)[None])[0] if gated else [1] * 9
    p_d = [patch * weight for patch, weight in zip(p_d, weights)]
    new_global, new_detail = block(x_global, x_detail)
    assert_close(new_global[0], torch.stack([c_g + attend(block.g2d, [c_g], p_d)[0], *p_g]))
    p_d = [patch / (torch.stack(p_d).square().mean().sqrt() if rescale else 1) for patch in p_d]
    assert_close(new_detail[0], torch.stack([c_d + attend(block.d2g, [c_d], p_g)[0], *p_d]))


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("literal", [False, True])
def test_eq_11_to_15_igr(inductive, literal):
    igr = shaken(IGR(D, HEADS, 16, iterations=3, refine=0.3, inductive=inductive, literal=literal))
    support, query, encoder = torch.randn(5, D), torch.randn(4, D), igr.encoder
    e_s = encoder.norm1(support + attend(encoder.self_attn, support, support))
    memory = encoder.norm2(e_s + encoder.linear2(F.gelu(encoder.linear1(e_s))))
    current = query
    for _ in range(3):
        attended = torch.cat(
            [attend(igr.self_attention, [q], [q] if inductive else current) for q in current]
        )
        read = attend(igr.cross_attention, igr.norm_context(current + attended), memory)
        current = current + 0.3 * igr.norm_update(read + igr.ffn(read))
    expected = torch.zeros(4, 3)
    for i, q in enumerate(current):
        for m, label in zip(memory, LABELS):
            expected[i, label] += q @ m / (1 if literal else q.norm() * m.norm()) / (label == LABELS).sum()
    assert_close(igr(support, LABELS, query), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("norm", ["picture", "layer", "none"])
def test_eq_16_to_19_pdm(alpha, norm):
    pdm = shaken(PDM(D, HEADS, 16, depth=2, alpha=alpha, norm=norm))

    def encoded(image):
        patches = pdm.encoder(image)
        return patches / (patches.mean(0).square().mean().sqrt() if norm == "picture" else 1)

    support, query = torch.randn(5, 6, D), torch.randn(4, 6, D)
    expected = torch.zeros(4, 3)
    for label in range(3):
        patches = [patch for image in support[label == LABELS] for patch in encoded(image)]
        prototype = sum(patches) / len(patches)
        for i, image in enumerate(query):
            for patch in encoded(image):
                cos = patch @ prototype / (patch.norm() * prototype.norm())
                euc = -((patch - prototype) ** 2).sum() / (1 if norm == "none" else D)
                expected[i, label] += (alpha * cos + (1 - alpha) * euc) / 6
    assert_close(pdm(pdm.summarise(support), LABELS, pdm.summarise(query)), expected, atol=1e-4, rtol=1e-4)


def test_alpha_can_change_a_ranking():
    """One class's patches point nearly the query's way but scatter. The other's are tight but further off."""
    pdm = PDM(4, 1, 4, depth=0, alpha=0.0, norm="layer")
    u, v, w = torch.tensor([[1.0, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
    support = pdm.summarise(
        torch.stack([torch.stack([u + 3 * v, u - 3 * v]), torch.stack([u + 0.5 * w] * 2)])
    )
    query = pdm.summarise(torch.stack([u, u])[None])
    assert pdm(support, torch.arange(2), query).argmax() == 1
    pdm.alpha = 1.0
    assert pdm(support, torch.arange(2), query).argmax() == 0


def test_eq_20_21_fusion_and_temperature():
    model = build("grcd", backbone="conv4", size=32, dim=D, heads=HEADS, tau=7.0)
    assert model.tracked() == {"lambda_fuse": 0.5}
    model.theta.fill_(math.log(3))  # lambda = 0.75
    with watch(model.igr, model.pdm) as (igr, pdm):
        probabilities = model.score(torch.randn(5, 4, D), LABELS, torch.randn(2, 4, D)).softmax(-1)
    for q in range(2):
        votes = [math.exp(7 * (0.75 * igr.output[q, c] + 0.25 * pdm.output[q, c])) for c in range(3)]
        assert probabilities[q].tolist() == pytest.approx([vote / sum(votes) for vote in votes], abs=1e-5)


def test_algorithm_1_takes_the_global_cls_and_the_detail_patches():
    model = build("grcd", backbone="conv4", size=32, dim=D, heads=HEADS, blocks=2)
    maps = model.backbone(torch.rand(2, 3, 32, 32))
    x_global, x_detail = model.grc[1](
        *model.grc[0](model.global_tokens(maps[1]), model.detail_tokens(maps[0]))
    )
    assert (x_global.shape, x_detail.shape) == ((2, 1 + 4, D), (2, 1 + 16, D))
    assert_close(model.extract(maps), (x_global[:, 0], x_detail[:, 1:]))


@pytest.mark.parametrize(
    ("variant", "parts"),
    [("M1", set()), ("M2", {"grc"}), ("M3", {"grc", "pdm"}), ("M4", {"grc", "pdm", "igr"})],
)
def test_a_variant_has_only_its_own_parts(variant, parts):
    model = build("grcd", backbone="conv4", size=32, variant=variant)
    assert {name.split(".")[0] for name in model.state_dict()} & {"grc", "pdm", "igr"} == parts
    assert model.transductive == ("igr" in parts)


def test_the_default_reading_is_the_size_that_the_paper_reports():
    model = build("grcd", pretrained=False)
    assert model.backbone.shapes == [(384, 14, 14), (768, 7, 7)]
    assert count_parameters(model) == pytest.approx(35.80e6, rel=0.03)
    with torch.enable_grad():
        cost = count_multiply_adds(lambda: model.encode(torch.rand(1, 3, 224, 224)))
    assert cost == pytest.approx(5.16e9, rel=0.05)
    assert count_multiply_adds(lambda: model.encode(torch.rand(1, 3, 224, 224))) == cost
