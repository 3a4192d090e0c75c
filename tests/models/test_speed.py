"""Each faster form gives the values, gradients and running statistics of its plain form."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from fslkit import build
from fslkit.models.convnets import conv_block
from fslkit.models.rrnet.feam import FEAM
from fslkit.models.speed import attention, blocks
from fslkit.models.speed.narrow import fast_feam


@torch.no_grad()
def shaken(module):
    for parameter in module.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    return module.double().train()


def outcome(forward, module, x):
    """The output, every gradient of a fixed loss, and the module's state afterwards."""
    module, x = deepcopy(module), x.double().requires_grad_()
    y = forward(module, x)
    pull = torch.arange(y.numel()).view(y.shape).double().sin()
    return y, torch.autograd.grad(y, [x, *module.parameters()], pull), module.state_dict()


def plain(module, x):
    return module(x)


@pytest.mark.parametrize("shape", [(9, 3, 12, 10), (1, 3, 5, 7)])
def test_the_folded_block(shape):
    block, x = shaken(conv_block(3, 6)), 2 + torch.randn(shape)
    assert_close(outcome(blocks.folded_block, block, x), outcome(plain, block, x))


@pytest.mark.parametrize("name", ["bifrn", "rrnet", "maml"])
def test_a_model_trains_alike_with_its_first_block_folded(name, monkeypatch):
    model, x, labels = shaken(build(name, size=32)), torch.rand(8, 3, 32, 32), torch.arange(4) % 2

    def logits(model, x):
        torch.manual_seed(0)
        return model.loss(x[:4], labels, x[4:], labels)[1]

    expected = outcome(logits, model, x)
    monkeypatch.setattr(blocks, "MANY_PIXELS", 0)
    assert_close(outcome(logits, model, x), expected, atol=1e-5, rtol=1e-5)


def test_the_folded_block_in_bfloat16():
    block, x = conv_block(3, 6), torch.randn(9, 3, 12, 10)
    with torch.autocast("cpu"):
        folded = blocks.folded_block(block, x)
    assert_close(folded.float(), block(x), atol=0.05, rtol=0.05)


@pytest.mark.parametrize("shape", [(3, 3, 13, 12), (2, 3, 1, 4)])
def test_fast_feam(shape):
    feam, x = shaken(FEAM(4)), 3 + torch.randn(shape)
    assert_close(outcome(fast_feam, feam, x), outcome(plain, feam, x))


@pytest.mark.parametrize("labels", [[0, 1, 2, 0, 1, 2], [0, 1, 2, 2, 2, 1]])
def test_reconstructing_from_a_few_groups_at_a_time(labels, monkeypatch):
    model, episode = (
        build("rrnet", size=32),
        (torch.randn(6, 4, 64), torch.tensor(labels), torch.randn(5, 4, 64)),
    )
    at_once = model.score(*episode)
    monkeypatch.setattr(attention, "CPU_CACHE", 3000)
    assert_close(model.score(*episode), at_once)


@pytest.mark.parametrize("p", [0.1, 0.75])
def test_dropout_drops_its_share_of_independent_values(p):
    values = attention.dropout(torch.ones(100_001, 4)[:, :3], p, training=True)
    assert values.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    dropped = (values.flatten()[:300_000].view(-1, 4) == 0).double()  # the four values of each draw
    assert_close(dropped.mean(0), torch.full((4,), p).double(), atol=0.006, rtol=0)
    assert_close(dropped.T.corrcoef(), torch.eye(4).double(), atol=0.015, rtol=0)
    assert torch.equal(attention.dropout(values, p, training=False), values)
