"""Each RR-Net module against its equation."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fslkit import build
from fslkit.models.bifrn import SelfReconstruction
from fslkit.models.rrnet.casa import CASA, CBAM, SimAM
from fslkit.models.rrnet.feam import FEAM
from fslkit.models.rrnet.iaff import IAFF, MSCAM


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def shaken(module):
    for parameter in module.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    return module.eval()


def test_eq_1_feam():
    feam, x = shaken(FEAM(4)), torch.rand(2, 3, 13, 12)

    def branch(layers, *specification):
        y = x
        for (conv, norm, _), (height, width, dilation) in zip(layers, specification, strict=True):
            assert conv.weight.shape[2:] == (height, width)
            padding = (height // 2 * dilation, width // 2 * dilation)
            y = norm(F.conv2d(y, conv.weight, padding=padding, dilation=dilation)).relu()
        return y

    x1 = branch(feam.branch1, (3, 3, 1), (3, 3, 1))
    x2 = branch(feam.branch2, (1, 1, 1), (1, 3, 1), (3, 1, 1), (3, 3, 5))
    x3 = branch(feam.branch3, (1, 1, 1), (3, 1, 1), (1, 3, 1), (3, 3, 5))
    cat = torch.cat([x1, x2, x3], 1)
    gated = feam.channel_gate[1](cat.mean((2, 3), keepdim=True)).sigmoid() * cat
    each = [F.conv2d(gated[:, [c]], feam.depthwise.weight[[c]], padding=1) for c in range(12)]
    expected = feam.adapt(feam.shortcut(x) + feam.pointwise(torch.cat(each, 1)))
    assert_close(feam(x), expected, atol=1e-4, rtol=1e-4)


def test_feam_starts_as_the_identity():
    x = torch.rand(2, 3, 12, 12)
    assert_close(FEAM(8)(x), x)


def test_eq_2_simam():
    x = torch.randn(1, 2, 2, 3)
    for channel, result in zip(x[0], SimAM()(x)[0]):
        values = channel.flatten().tolist()
        mu = sum(values) / 6
        spread = sum((value - mu) ** 2 for value in values) / 5
        expected = [v / (1 + math.exp(-((v - mu) ** 2 / (4 * (spread + 1e-4)) + 0.5))) for v in values]
        assert result.flatten().tolist() == pytest.approx(expected, abs=1e-6)


def test_cbam_weighs_channels_then_positions():
    cbam, x = shaken(CBAM(6, reduction=2)), torch.randn(6, 3, 4)
    means, peaks = torch.stack([c.mean() for c in x]), torch.stack([c.max() for c in x])
    y = torch.stack([c * weight for c, weight in zip(x, (cbam.mlp(means) + cbam.mlp(peaks)).sigmoid())])
    expected = torch.empty_like(y)
    for i, j in itertools.product(range(3), range(4)):
        total = 0
        for a, b in itertools.product(range(3), range(4)):
            kernel = cbam.spatial.weight[0, :, a - i + 3, b - j + 3]
            total += kernel[0] * y[:, a, b].mean() + kernel[1] * y[:, a, b].max()
        expected[:, i, j] = y[:, i, j] * total.sigmoid()
    assert_close(cbam(x[None])[0], expected)


def test_casa_is_cbam_then_pointwise_then_simam():
    casa, x = shaken(CASA(16)), torch.randn(2, 16, 3, 3)
    mixed = torch.einsum("oc,bchw->bohw", casa.pointwise.weight[:, :, 0, 0], casa.cbam(x))
    assert_close(casa(x), SimAM()(mixed + casa.pointwise.bias[:, None, None]))


def test_ms_cam_adds_a_local_and_a_global_view():
    cam, x = shaken(MSCAM(8)), torch.randn(1, 8, 2, 3)
    whole = cam.whole(F.adaptive_avg_pool2d(x, 1))
    for i, j in itertools.product(range(2), range(3)):
        assert_close(cam(x)[:, :, i, j], (cam.local(x[:, :, i, j, None, None]) + whole).sigmoid()[:, :, 0, 0])


def test_iaff_blends_twice():
    iaff, x, y = shaken(IAFF(8)), torch.randn(2, 8, 3, 3), torch.randn(2, 8, 3, 3)
    assert_close(iaff(x, y), torch.lerp(y, x, iaff.second(torch.lerp(y, x, iaff.first(x + y)))))


@pytest.mark.parametrize("sigmoid", [False, True])
def test_eq_3_4_self_reconstruction(sigmoid):
    block, tokens = shaken(SelfReconstruction(3, 4, sigmoid)), torch.randn(3, 4)
    z = tokens + block.positions
    q, k, v = (block.norm_in(z) @ weight.T for weight in block.qkv.weight.chunk(3))
    for i in range(3):
        match = torch.stack([q[i] @ k[j] / 2 for j in range(3)])
        weights = match.sigmoid() if sigmoid else match.exp() / match.exp().sum()
        x = block.norm_mid(z[i] + block.project(sum(weights[j] * v[j] for j in range(3))))
        assert_close(block(tokens[None])[0, i], block.norm_out(x + block.mlp(x)))


@pytest.mark.parametrize("rfsr", [False, True])
@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [1, 0, 1, 1]])
def test_eq_5_to_10_two_way_distance(rfsr, labels):
    model, labels = shaken(build("rrnet", size=32, rfsr=rfsr)), torch.tensor(labels)
    support, query = 0.3 * torch.randn(4, 4, 64), 0.3 * torch.randn(3, 4, 64)
    wq, wk, wv = model.fmrm.qkv.weight.chunk(3)

    def distance(targets, sources):
        total = 0
        for x in targets:
            weights = torch.stack([(wq @ x) @ (wk @ source) / 8 for source in sources]).softmax(0)
            rebuilt = sum(weight * (wv @ source) for weight, source in zip(weights, sources))
            total += ((wv @ x * x - rebuilt * x) if rfsr else (wv @ x - rebuilt)).square().sum()
        return total

    expected = torch.empty(3, 2)
    for i, n in itertools.product(range(3), range(2)):
        pool, fair = support[labels == n].flatten(0, 1), 2 / (labels == n).sum()  # fair is 1 at equal shots
        total = model.w_support * fair * distance(pool, query[i]) + model.w_query * distance(query[i], pool)
        expected[i, n] = -model.scale * total / (4 * 64)
    assert_close(model.score(support, labels, query), expected, atol=1e-4, rtol=1e-4)


def test_with_all_three_off_it_is_bifrn():
    plain, bifrn = build("rrnet", feam=False, casa=False, rfsr=False), build("bifrn")
    assert_close(plain.state_dict(), bifrn.state_dict(), atol=0, rtol=0)
    episode = (torch.rand(4, 3, 84, 84), torch.tensor([0, 1, 0, 1]), torch.rand(3, 3, 84, 84))
    assert torch.equal(plain(*episode), bifrn(*episode))


def test_each_switch_changes_the_model_by_itself():
    full, episode = (
        shaken(build("rrnet", size=32)),
        (torch.rand(2, 3, 32, 32), torch.arange(2), torch.rand(1, 3, 32, 32)),
    )
    outputs = set()
    for feam, casa, rfsr in itertools.product([False, True], repeat=3):
        model = build("rrnet", size=32, feam=feam, casa=casa, rfsr=rfsr)
        assert not model.load_state_dict(full.state_dict(), strict=False).missing_keys
        assert model.cacheable != feam
        outputs.add(tuple(model(*episode).flatten().tolist()))
    assert len(outputs) == 8
