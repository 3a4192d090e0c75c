"""What must hold for every registered model, and for its ablations."""

from functools import partial
from itertools import pairwise, permutations

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from fslkit import FslkitError, build
from fslkit.models.base import score_episode, takes_pictures
from fslkit.models.registry import MODELS
from fslkit.transduction.wrapper import Transductive

CASES = [(name, {}) for name in MODELS] + [
    *(("grcd", {"variant": variant}) for variant in ("M1", "M2", "M3")),
    ("grcd", {"inductive": True}),
    ("grcd", {"gate": False}),
    ("grcd", {"start": "backbone", "variant": "M3"}),
    ("grcd-plus", {"gate": False}),
    ("grcd", {"literal": True, "tau": 0.1}),
    ("frozen-dinov2", {"refine": 2}),
    ("rrnet", {"sigmoid": True}),
    ("rrnet", {"feam": False}),
    ("clip", {"mix": 1.0}),
    ("maml", {"leak": True}),
]
NEVER_TRAINED = ("clip", "finetune")  # their backbones stay frozen, and they have no weights of their own
NAMES = ["cat", "dog", "eel"]
LABELS = torch.tensor([2, 0, 1, 2, 1, 2])  # 1, 2 and 3 shots, in no order


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}{case[1] or ''}")
def model(request):
    name, settings = request.param
    small = {"dim": 32, "start": "random"} if name == "grcd" else {}  # so that every layer has a strong say
    small |= request.getfixturevalue("tiny_clip") if name == "clip" else {"backbone": "conv4"}
    model = build(name, size=32, **small | settings)
    with torch.no_grad():  # fit BatchNorm's statistics, and move layers that start at zero
        for parameter in model.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
        for _ in range(0 if name in NEVER_TRAINED else 15):
            if model.adapts:  # a whole episode would be slow
                model.train().encode(pictures(8))
            else:
                model.train()(pictures(6), LABELS, pictures(2))
    return model.eval()


def inputs(model, images):
    return images if takes_pictures(model) else model.encode(images)


def pictures(count):
    return F.interpolate(torch.rand(count, 3, 4, 4), 32)


def one_at_a_time(model):
    return model.adapts or model.uses_names


def close(a, b):
    """Equal to a hundredth of how much the logits differ between classes, so a constant cannot pass."""
    spread = (b.amax(-1) - b.amin(-1)).mean().item()
    assert spread > 0
    assert_close(a, b, rtol=0, atol=spread / 100)


@torch.no_grad()
def test_permutations_only_permute_the_logits(model):
    support, query = pictures(6), pictures(4)
    logits = model(support, LABELS, query, NAMES)
    assert logits.shape == (4, 3)
    order = torch.tensor([3, 0, 2, 1])
    close(model(support, LABELS, query[order], NAMES), logits[order])
    order = torch.tensor([4, 2, 5, 0, 3, 1])
    close(model(support[order], LABELS[order], query, NAMES), logits)
    renamed = torch.tensor([1, 2, 0])
    close(model(support, renamed[LABELS], query, ["eel", "cat", "dog"])[:, renamed], logits)


@torch.no_grad()
def test_features_depend_on_one_image_only(model):
    images = pictures(4)
    assert_close(model.encode(images[:1]), model.encode(images)[:1], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_the_transductive_label_is_true(model):
    support, query = inputs(model, pictures(6)).double(), inputs(model, pictures(4)).double()
    unlike = [-query[:1]] * 10  # these all pull one way, where random ones would partly cancel
    others = torch.cat([query[:1], torch.randn_like(query[1:]), *unlike])
    score = partial(score_episode, model.double(), names=NAMES)
    change = (score(support, LABELS, query[:1]) - score(support, LABELS, others)[:1]).abs().max()
    assert change > 1e-4 if model.transductive else change < 1e-11  # float64 leaves a wide gap


@torch.no_grad()
def test_a_batch_of_episodes_equals_a_loop(model):
    if one_at_a_time(model):
        pytest.skip("it is given one episode at a time")
    support, query = (
        model.encode(pictures(12)).unflatten(0, (2, 6)),
        model.encode(pictures(8)).unflatten(0, (2, 4)),
    )
    labels = torch.stack([LABELS, torch.tensor([0, 0, 0, 0, 1, 2])])
    close(
        model.score(support, labels, query),
        torch.stack([model.score(*one) for one in zip(support, labels, query)]),
    )


@torch.no_grad()
def test_shuffled_labels_give_chance(model):
    """Three tight clusters, in class order. A model that read position would stay above chance."""
    truth = torch.arange(3).repeat_interleave(2)
    centres = pictures(3)[truth]
    support, query = (inputs(model, centres + 0.02 * torch.randn_like(centres)) for _ in range(2))
    if one_at_a_time(model):  # slow, so each of the six renamings once
        labels = torch.tensor(list(permutations(range(3))))[:, truth]
        logits = torch.stack([score_episode(model, support, one, query, NAMES) for one in labels])
    else:
        labels = torch.stack([truth[torch.randperm(6)] for _ in range(300)])
        logits = model.score(support.expand(300, *support.shape), labels, query.expand(300, *query.shape))
    assert (logits.argmax(-1) == truth).float().mean().item() == pytest.approx(1 / 3, abs=0.06)


def idle_by_design(model):
    """BatchNorm takes away the bias before it, and a softmax one that all classes share.

    The last block's D2G updates a CLS token that nothing reads (docs/readings.md, Eq. 9).
    """
    names = []
    for name, part in model.named_modules():
        pairs = pairwise(part.children()) if isinstance(part, nn.Sequential) else ()
        for index, (layer, after) in enumerate(pairs):
            if isinstance(after, nn.BatchNorm2d) and layer.bias is not None:
                names.append(f"{name}.{index}.bias")
    if model.name == "relationnet":
        names.append("relation.6.bias")
    if getattr(model, "grc", None):
        names += [name for name, _ in model.grc[-1].d2g.named_parameters(f"grc.{len(model.grc) - 1}.d2g")]
    return names


def test_every_parameter_gets_a_gradient(model):
    """In float64, where a gradient that is truly zero cannot hide in rounding."""
    if model.name in NEVER_TRAINED:
        assert not any(parameter.requires_grad for parameter in model.parameters())
        return
    support, query = pictures(6).double(), pictures(6).double()
    model.train().double().loss(support, LABELS, query, LABELS.flip(0))[0].backward()
    idle = [name for name, p in model.named_parameters() if p.grad is None or p.grad.abs().max() < 1e-13]
    assert sorted(idle) == sorted(idle_by_design(model))


@pytest.mark.slow
def test_one_episode_can_be_overfitted(model):
    if model.name in NEVER_TRAINED:
        pytest.skip("it has nothing to train")
    support, query, truth = pictures(6), pictures(6), torch.tensor([0, 1, 2, 0, 1, 2])
    optimizer = torch.optim.Adam(model.train().parameters(), 2e-3)
    for _ in range(150):
        loss = F.cross_entropy(model(support, LABELS, query), truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if loss < 0.1:
            break
    assert loss < 0.1


def test_a_class_without_support_is_refused(model):
    with pytest.raises(FslkitError, match="at least one image of each class"):
        model(pictures(2), torch.tensor([0, 2]), pictures(1), NAMES)


@torch.no_grad()
def test_transduction_wraps_it(model):
    wrapped = Transductive(model, "soft-kmeans")
    support, query = wrapped.encode(pictures(12)).unflatten(0, (2, 2, 3))
    labels = torch.tensor([[0, 1, 1], [1, 0, 0]])
    together = wrapped.score(support, labels, query)
    close(together, torch.stack([wrapped.score(*one) for one in zip(support, labels, query)]))
    assert not torch.allclose(together[:, :2], wrapped.score(support, labels, query[:, :2]), atol=0.02)
