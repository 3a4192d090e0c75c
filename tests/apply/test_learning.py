"""What the examples teach: a whitening and a floor. And that no class's count harms the others."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close

from fslkit import Classifier, build
from fslkit.apply.classifier.decision import Decider
from fslkit.apply.classifier.floor import judge_of, own_floor
from fslkit.apply.classifier.held_out import handicaps, held_out_logits, leave_one_out
from fslkit.apply.classifier.scoring import Scorer
from fslkit.apply.classifier.tiers import tiers
from fslkit.apply.whitening import RIDGE, fit_whitening
from fslkit.calibration import Calibration
from fslkit.models.base import class_means
from fslkit.models.linear_probe import LinearProbe

MODEL = build("frozen-swin", backbone="conv4")


def world(apart=0.5):
    """Draws features for counts of each class. Most of their spread is in a few directions that all share."""
    shared, centres, nuisance = torch.randn(64), apart * torch.randn(8, 64), torch.randn(4, 64)

    def draw(counts):
        labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        noise = 0.7 * torch.randn(len(labels), 4) @ nuisance + 0.6 * torch.randn(len(labels), 64)
        return 2 * shared + centres[labels] + noise, labels

    return draw


def scorer_of(support, labels):
    return Scorer(MODEL, support, labels, [""] * len(labels.unique()), False, RIDGE)


def test_the_whitening_is_the_inverse_root_of_the_shrunk_scatter():
    support, labels = world()([1, 4, 7])
    units = F.normalize(support).double()
    residuals = units - class_means(units, labels)[labels]
    doubt = RIDGE * residuals.square().sum() / (12 - 3)
    expected = units @ torch.linalg.inv(torch.eye(64) + residuals.T @ residuals / doubt) @ units.T
    placed = fit_whitening(support, labels)(support)
    assert_close(placed @ placed.T, expected.float())
    for rows in ([0, 1, 5], [0, 1, 1]):  # with one picture of each class, there is nothing to learn
        assert_close(fit_whitening(support[rows], labels[rows])(support), units.float())


@pytest.mark.parametrize("counts", [[20] * 6, [1] + [20] * 5])
def test_many_examples_do_as_well_as_logistic_regression(counts):
    accuracies = []
    for draw in (world() for _ in range(5)):
        scorer, (query, truth) = scorer_of(*draw(counts)), draw([50] * 6)
        rival = LogisticRegression(class_weight="balanced", max_iter=999).fit(scorer.support, scorer.labels)
        ours = [
            (one.logits(query).argmax(1) == truth).float().mean()
            for one in (scorer, replace(scorer, ridge=0))
        ]
        accuracies.append([*ours, rival.score(query, truth)])
    whitened, plain, rival = np.mean(accuracies, 0)
    assert whitened > rival - 0.01 > plain


def test_a_held_out_example_has_no_part_in_the_whitening():
    scorer = scorer_of(*world()([2, 4, 5]))
    rests = [scorer.only(torch.arange(11) != row).logits(scorer.support[[row]]) for row in range(11)]
    assert_close(held_out_logits(scorer, list(range(11))), torch.cat(rests))
    noise = scorer_of(torch.randn(120, 300), torch.arange(2).repeat(60))
    assert sum(right for right, _ in leave_one_out(noise, 60)) < 80


@pytest.mark.parametrize("together", [False, True])
def test_the_floor_suits_tight_classes_and_loose_ones(together):
    for apart in (1, 3):
        shares = []
        for draw in (world(apart) for _ in range(20)):
            scorer, (query, truth) = replace(scorer_of(*draw([5] * 3)), together=together), draw([20] * 5)
            far = own_floor(judge_of(scorer, list("abcdefghijklmno"))).finds_unknown(query).float()
            shares.append([far[truth < 3].mean(), far[truth >= 3].mean()])
        known, other = np.mean(shares, 0)
        assert 0.03 < known < 0.16 and other > 0.6


def test_copies_and_lone_examples_are_not_enough_for_a_floor():
    scorer = scorer_of(*world()([1, 5, 5]))
    assert judge_of(scorer, list("abcdefghijk")) is not None
    assert judge_of(scorer, list("abcdefghijj")) is None


def test_a_far_photo_has_no_confidence_and_a_saved_classifier_agrees(tmp_path):
    def plain(colours):
        return [Image.new("RGB", (8, 8), tuple(colour)) for colour in colours.astype(int).tolist()]

    mean_colour, centres, labels = torch.nn.AvgPool2d(2), 30 + 190 * np.eye(3), np.repeat([0, 1, 2], 4)
    examples = plain(centres[labels] + np.random.RandomState(0).uniform(-30, 30, (12, 3)))
    fitted = Classifier(build("frozen-dinov2", backbone=mean_colour, size=16), unknown="?").fit(
        examples, labels
    )
    fitted.save(tmp_path / "saved")
    for one in (fitted, Classifier.load(tmp_path / "saved", backbone=mean_colour)):
        far, *near = one.stream([Image.new("RGB", (8, 8), "salmon"), *plain(centres)])
        assert (far.label, far.confidence) == ("?", 0) and far.probabilities.max() > 0.9
        assert [(photo.label, photo.confidence > 0.9) for photo in near] == [(0, True), (1, True), (2, True)]


def chances(scorer, query):
    calibrations = {shot: Calibration(shot, 0) for shot in (1, 5)}
    return torch.tensor(Decider(scorer, None, calibrations).weigh(query)[0])


@given(st.integers(1, 4), st.lists(st.integers(8, 30), min_size=2, max_size=4))
def test_a_small_class_changes_no_odds_among_the_large_ones(few, counts):
    torch.manual_seed(few)
    draw = world()
    (support, labels), (query, _) = draw([few, *counts]), draw([5] * 4)
    with_it = chances(scorer_of(support, labels), query)[:, 1:]
    without = chances(scorer_of(support[few:], labels[few:] - 1), query)
    assert_close(with_it / with_it.sum(1, keepdim=True), without)


def test_a_lone_example_keeps_its_photos_and_a_slip_takes_few():
    own, slips = [], []
    for draw in (world(1) for _ in range(10)):
        (support, labels), (query, truth) = draw([1, 31, 30, 30]), draw([40] * 4)
        real = scorer_of(support, labels).only(torch.arange(92) != 1)
        for scorer, shares, label in ((real, own, 0), (replace(real, support=support[1:]), slips, 1)):
            both = (
                chances(replace(scorer, tiered=tiered), query[truth == label]) for tiered in (True, False)
            )
            shares.append([(one.argmax(1) == 0).float().mean() for one in both])
    assert np.mean(own, 0)[0] > np.mean(own, 0)[1] - 0.03 > 0.5
    assert np.mean(slips, 0)[0] < np.mean(slips, 0)[1] / 2


def test_the_leave_one_out_check_decides_as_the_classifier_does():
    scorer = replace(scorer_of(*world()([1, 4, 9, 9])), ridge=0.0)
    tight = torch.where(scorer.labels[:, None] == 3, 4 * scorer.support.mean(0), 0)  # one tier favours it
    scorer = replace(scorer, support=scorer.support + tight)
    right = torch.zeros(4, dtype=torch.long)
    for row, label in enumerate(scorer.labels.tolist()[1:], 1):
        rest = scorer.only(torch.arange(23) != row)
        right[label] += chances(rest, scorer.support[[row]]).argmax() == label
    assert [one for one, _ in leave_one_out(scorer, 9)] == right.tolist() and not handicaps(scorer).any()
    assert leave_one_out(scorer, 9) != leave_one_out(replace(scorer, tiered=False), 9)


def test_the_floor_spares_a_small_class_beside_large_ones():
    shares = []
    for draw in (world(1) for _ in range(8)):
        scorer, (query, truth) = scorer_of(*draw([2, 30, 30])), draw([40] * 5)
        new, old = (own_floor(replace(scorer, tiered=x)).finds_unknown(query).float() for x in (True, False))
        shares.append([new[truth == 0].mean(), old[truth == 0].mean(), new[truth > 2].mean()])
    small, before, strangers = np.mean(shares, 0)
    assert small < 0.1 < before and strangers > 0.5


def test_a_lone_example_does_not_make_a_linear_probe_fit_a_class_for_each_example(monkeypatch):
    model, ways = LinearProbe(MODEL.backbone), []
    real = model.score
    monkeypatch.setattr(model, "score", lambda *episode: ways.append(episode[1].max() + 1) or real(*episode))
    draw = world(1)
    scorer, (query, truth) = replace(scorer_of(*draw([1, 150, 150])), model=model, ridge=0.0), draw([20] * 3)
    assert Decider(scorer, None, {}).weigh(query)[0].shape == (len(truth), 3)
    assert ways == [1 + 2 * 66, 2]


def test_a_transduction_sees_all_classes_at_once():
    scorer = scorer_of(*world()([1, 4, 9, 9]))
    assert [members.sum() for members, _ in tiers(scorer)] == [3, 2]
    assert tiers(replace(scorer, together=True)) == []
