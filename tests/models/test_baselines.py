"""ProtoNet, MatchingNet, RelationNet, FRN and the linear probe, against independent versions."""

import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression, Ridge
from torch.testing import assert_close

from fslkit import build
from fslkit.models.base import class_pools
from fslkit.models.frn import overlap, ridge_projection

LABELS = torch.tensor([1, 0, 1, 2, 1, 2])


def small(name, **settings):
    return build(name, backbone="conv4", size=32, **settings).requires_grad_(False)


def table(function, query):
    return torch.tensor([[float(function(q, n == LABELS)) for n in range(3)] for q in query])


def test_protonet():
    support, query = torch.randn(6, 5), torch.randn(4, 5)
    euclidean = table(lambda q, own: -10 * (q - support[own].mean(0)).square().mean(), query)
    cosine = table(lambda q, own: 10 * F.cosine_similarity(q, support[own].mean(0), 0), query)
    assert_close(small("protonet").score(support, LABELS, query), euclidean)
    assert_close(small("protonet", metric="cosine").score(support, LABELS, query), cosine)


def test_matchingnet():
    support, query = torch.randn(6, 5), torch.randn(4, 5)
    expected = table(lambda q, own: (10 * F.cosine_similarity(q, support[own])).exp().mean().log(), query)
    assert_close(small("matchingnet").score(support, LABELS, query), expected)


def test_relationnet():
    model, support, query = small("relationnet"), torch.randn(6, 64, 2, 2), torch.randn(4, 64, 2, 2)
    expected = table(lambda q, own: model.relation(torch.cat([support[own].mean(0), q])[None]), query)
    assert_close(model.score(support, LABELS, query), expected)


def test_the_linear_probe_is_logistic_regression():
    support, query = F.normalize(torch.randn(6, 9) + 1), F.normalize(torch.randn(4, 9) + 1)
    fitted = LogisticRegression(C=10, fit_intercept=False, class_weight="balanced", tol=1e-8).fit(
        support, LABELS
    )
    ours = small("linear-probe", c=10).score(support, LABELS, query).softmax(-1)
    assert_close(ours, torch.tensor(fitted.predict_proba(query)).float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("tokens", [1, 8])
def test_frn_is_ridge_regression_in_both_forms(tokens):
    model, support, query = small("frn"), torch.randn(6, tokens, 7), torch.randn(2, tokens, 7)
    model.alpha.fill_(0.4), model.beta.fill_(-0.2), model.scale.fill_(2)

    def score(q, own):
        pool = support[own].flatten(0, 1)
        ridge = Ridge(len(pool) / 7 * model.alpha.exp().item(), fit_intercept=False).fit(pool.T, q.T)
        rebuilt = model.beta.exp() * torch.tensor(ridge.predict(pool.T).T).reshape(q.shape)
        return -2 * (rebuilt - q).square().sum(-1).mean()

    assert_close(model.score(support, LABELS, query), table(score, query), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_frn_solves_the_smaller_system(shape, monkeypatch):
    sizes, solve = [], torch.linalg.solve
    monkeypatch.setattr(torch.linalg, "solve", lambda a, b: sizes.append(len(a)) or solve(a, b))
    ridge_projection(torch.randn(shape), torch.tensor(1.0))
    assert sizes == [3]


def test_frn_penalises_overlap_between_classes_in_training_only():
    model, support = small("frn"), torch.randn(6, 2, 5)
    tokens = [(token, label) for image, label in zip(support, LABELS) for token in image]
    pairs = [(a @ b / support.square().sum()) ** 2 for a, i in tokens for b, j in tokens if i < j]
    assert_close(overlap(class_pools(support, LABELS)[0]), sum(pairs))
    assert_close(model.penalty(support, LABELS), 0.03 * sum(pairs))
    pictures = torch.rand(6, 3, 32, 32)
    loss, logits = model.loss(pictures, LABELS, pictures, LABELS)
    assert_close(loss - F.cross_entropy(logits, LABELS), model.penalty(model.encode(pictures), LABELS))
