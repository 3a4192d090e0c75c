"""MAML and ProtoMAML: the inner loop, the meta-gradient, and BatchNorm."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fslkit import FslkitError, build, load_dataset
from fslkit.models.base import class_means, squared_distance
from fslkit.models.convnets import ConvNet
from fslkit.older_formats import defaults_of_run
from fslkit.training.plan import make_plan

LABELS, TRUTH = torch.tensor([2, 0, 1, 2, 1, 2]), torch.tensor([0, 1, 2, 0])
both = pytest.mark.parametrize("name", ["maml", "protomaml"])


def pictures(count):
    return torch.rand(count, 3, 16, 16, dtype=torch.float64)


def slopes(model):
    """The loss's slope along a random direction: by backpropagation, and by finite differences."""
    episode = pictures(6), LABELS, pictures(4), TRUTH
    model.double().train().loss(*episode)[0].backward()
    direction, losses = [torch.randn_like(parameter) for parameter in model.parameters()], []
    for step in (1e-9, -1e-9):  # so short that it crosses no ReLU's corner
        moved = deepcopy(model)
        for parameter, along in zip(moved.parameters(), direction):
            parameter.data += step * along
        losses.append(moved.loss(*episode)[0].item())
    exact = sum((parameter.grad * along).sum() for parameter, along in zip(model.parameters(), direction))
    return exact.item(), (losses[0] - losses[1]) / 2e-9


@both
def test_the_meta_gradient_is_that_of_finite_differences_unless_first_order(name):
    exact, measured = slopes(build(name, size=16, steps=2, step_size=0.05))
    assert exact == pytest.approx(measured, rel=1e-4)
    rough, measured = slopes(build(name, size=16, steps=2, step_size=0.05, second_order=False))
    assert rough != pytest.approx(measured, rel=1e-3)


@both
def test_with_the_leak_it_is_plain_sgd_on_a_copy_with_ordinary_batchnorm(name):
    """The gradient of that copy on the queries is first-order MAML's."""
    model = build(
        name, size=16, steps=3, step_size=0.05, test_share=1.0, second_order=False, leak=True
    ).double()
    support, query, net = pictures(6), pictures(4), ConvNet("conv4", [], 16).double().train()
    net.load_state_dict(model.backbone.state_dict())

    def vectors(images):
        return net(images)[0].flatten(1)

    prototypes = class_means(vectors(support), LABELS).detach() * (name == "protomaml")
    weight, bias = (2 * prototypes).requires_grad_(), (-prototypes.square().sum(1)).requires_grad_()
    optimizer = torch.optim.SGD([*net.parameters(), weight, bias], 0.05)
    for _ in range(3):
        logits = F.linear(vectors(support), weight, bias)
        F.cross_entropy(logits, LABELS, 1 / LABELS.bincount().double(), reduction="sum").backward()
        optimizer.step()
        optimizer.zero_grad()
    expected = F.linear(vectors(query), weight, bias)
    assert_close(model(support, LABELS, query), expected)
    if name == "maml":  # ProtoMAML also learns through its prototypes
        F.cross_entropy(expected, TRUTH).backward()
        model.train().loss(support, LABELS, query, TRUTH)[0].backward()
        assert_close([p.grad for p in model.parameters()], [p.grad for p in net.parameters()])


def test_a_test_takes_a_share_of_the_training_s_step():
    model, episode = build("maml", size=16).double(), (pictures(6), LABELS, pictures(4))
    for training, step_size in [(False, 0.01), (True, 0.04)]:
        whole = build("maml", size=16, step_size=step_size, test_share=1.0).double()
        assert_close(model.train(training)(*episode), whole(*episode))


def test_protomaml_starts_as_protonet():
    model, support = build("protomaml", size=16, step_size=1e-12).double(), pictures(6)
    logits = model(support, LABELS, support)
    vectors = model.train().encode(support)
    assert_close(logits.softmax(1), (-squared_distance(vectors, class_means(vectors, LABELS))).softmax(1))


@both
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("leak", [False, True])
def test_no_query_reaches_another_through_batchnorm_without_the_leak(name, training, leak):
    model, support, query = build(name, size=16, leak=leak).double().train(training), pictures(6), pictures(4)
    change = (
        model(support, LABELS, query)[0] - model(support, LABELS, torch.cat([query[:1], query[1:] / 4]))[0]
    )
    assert model.transductive == leak
    assert change.abs().max() > 1e-3 if leak else change.abs().max() < 1e-11


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"steps": 0}, "steps"), ({"step_size": 0}, "step_size"), ({"backbone": "timm:test_resnet"}, "conv4")],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(FslkitError, match=message):
        build("maml", pretrained=False, **settings)


@pytest.mark.slow
def test_protomaml_takes_a_shorter_step_on_photos(toy):
    def step(data, **changes):
        return make_plan("protomaml", data, 0, changes).model.step_size

    assert (step(toy), step(toy, step_size=0.01), step(load_dataset("glyphs", "smoke"))) == (3e-4, 0.01, 0.01)
    stored = {"model": "protomaml", "settings": build("protomaml").settings, "recipe": {}, "changes": {}}
    assert step(toy, **defaults_of_run(stored)) == 0.01
