"""The classifier with each kind of method: toys that go by a picture's mean colour."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from fslkit import Classifier, FslkitError, build
from fslkit.apply.classifier import held_out, model_choice
from fslkit.apply.classifier.scoring import Scorer
from fslkit.calibration import Calibration, calibrate
from fslkit.models.balance import balanced_score
from fslkit.models.base import FewShotModel, class_means, squared_distance
from fslkit.models.registry import build_backbone

COLOURS = ["blue", "lime", "red"]
BACKBONE = build_backbone("conv4", [], 32)


def plain(names):
    return [Image.new("RGB", (8, 8), name) for name in names]


class Colours(FewShotModel):
    def encode(self, images):
        return images.mean((2, 3))

    def score(self, support, support_labels, query):
        """Like BiFRN's, these logits grow with the shots."""
        shots = len(support) / (support_labels.max() + 1)
        return -shots * squared_distance(query, class_means(support, support_labels))


class ByName(Colours):
    uses_names = True

    def score(self, support, support_labels, query, names):
        return -squared_distance(query, torch.tensor([ImageColor.getrgb(name) for name in names]) / 255)


class OneStep(FewShotModel):
    adapts = True

    def __init__(self, backbone):
        super().__init__(backbone)
        self.episodes = []

    def adapt(self, support, support_labels, query):
        self.episodes.append((support.shape[1:], support_labels.bincount().tolist(), len(query)))
        weights = (1e-3 * torch.randn(3, int(support_labels.max()) + 1)).requires_grad_()
        loss = F.cross_entropy(support.mean((2, 3)) @ weights, support_labels)
        return query.mean((2, 3)) @ (weights - torch.autograd.grad(loss, weights)[0])


def test_a_method_that_adapts_gets_the_real_classes_once_for_many_queries():
    model, names = OneStep(BACKBONE), ["blue"] + ["lime"] * 3 + ["red"] * 12
    fitted = Classifier(model).fit(plain(names), names)
    assert fitted.predict(plain(COLOURS * 20)).tolist() == COLOURS * 20
    assert model.episodes == [((3, 32, 32), [1, 3, 12], 60)]
    assert np.array_equal(fitted.predict_proba(plain(COLOURS)), fitted.predict_proba(plain(COLOURS)))
    assert fitted.leave_one_out() == {"blue": (0, 0), "lime": (3, 3), "red": (7, 7)}
    with pytest.raises(FslkitError, match="at most 500 examples"):
        fitted.fit(plain(COLOURS * 200), COLOURS * 200)


def test_a_method_that_reads_names_needs_no_examples(tmp_path):
    for name in COLOURS:
        (tmp_path / name).mkdir()
    names = ["red", "red", "blue", "lime"]
    for examples in [([], COLOURS[::-1]), (tmp_path,), (plain(names), names)]:
        fitted = Classifier(ByName(BACKBONE)).fit(*examples)
        assert fitted.predict(plain(["darkred", "navy", "green"])).tolist() == ["red", "blue", "lime"]
        assert fitted.leave_one_out()["red"] == ((2, 2) if len(fitted.labels_) else (0, 0))
    with pytest.raises(FslkitError, match="cannot go by their names"):
        Classifier(Colours(BACKBONE)).fit(tmp_path)


def test_a_stream_readies_the_model_once_and_leaves_the_caller_its_gradients(monkeypatch):
    fitted, moves = Classifier(Colours(BACKBONE).train()).fit(plain(COLOURS), COLOURS), []
    monkeypatch.setattr(Colours, "eval", lambda self: moves.append(0) or self.train(False))
    assert all(torch.is_grad_enabled() for _ in fitted.stream(plain(COLOURS * 10)))
    assert len(moves) == 1 and fitted.model_.training


def noisy(count, random):
    """`count` pictures of each of three colours, and their labels."""
    labels = np.repeat([0, 1, 2], count)
    colours = (100 + 30 * np.eye(3)[labels] + random.normal(0, 15, (len(labels), 3))).clip(0, 255)
    return plain(map(tuple, colours.astype(int).tolist())), labels


@pytest.mark.parametrize("shots", [2, 3, 20])
@pytest.mark.parametrize("together", [False, True])
def test_the_floor_and_the_confidences_hold_at_any_number_of_shots(monkeypatch, shots, together):
    model, random = Colours(BACKBONE), np.random.RandomState(0)
    model.transductive = together

    def episode(shot):
        colours = [
            torch.tensor([picture.getpixel((0, 0)) for picture in noisy(count, random)[0]]) / 255
            for count in (shot, 5)
        ]
        labels, truth = (torch.arange(3).repeat_interleave(count) for count in (shot, 5))
        return model.score(colours[0], labels, colours[1])[None], truth[None]

    known = {shot: calibrate(episode(shot) for _ in range(150)) for shot in (2, 3)}
    monkeypatch.setattr(model_choice, "shipped_calibrations", lambda *_: known)
    far, right, sure = [], [], []
    for _ in range(12):
        fitted = Classifier(model, unknown="?", transductive=together).fit(*noisy(shots, random))
        queries, truth = noisy(15, random)
        for prediction, label in zip(fitted.stream(queries), truth):
            far.append(prediction.label == "?")
            right.append(prediction.probabilities.argmax() == label)
            sure.append(prediction.confidence)
    assert 0.01 < np.mean(far) < 0.1 and np.mean(sure) == pytest.approx(np.mean(right), abs=0.07)


def test_unknown_is_refused_with_fewer_shots_than_were_calibrated(monkeypatch):
    monkeypatch.setattr(model_choice, "shipped_calibrations", lambda *_: {5: Calibration(1, 0)})
    with pytest.raises(FslkitError, match="`unknown` only with 5 or more examples"):
        Classifier(Colours(BACKBONE), unknown="?").fit(plain(COLOURS), COLOURS)
    assert Classifier(Colours(BACKBONE)).fit(plain(COLOURS), COLOURS).calibration_ is None


PROTOTYPES = [build("protonet", size=32, metric=metric) for metric in ("cosine", "euclidean")]


@given(st.lists(st.integers(1, 7), min_size=2, max_size=4), st.sampled_from(PROTOTYPES), st.integers(0, 99))
def test_the_quick_check_is_the_plain_one(counts, model, seed):
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    labels = labels[torch.randperm(len(labels), generator=random)]
    support = torch.randn(len(labels), 4, generator=random) + labels[:, None] / 2
    expected = []
    for label, count in enumerate(counts):
        rests = [torch.arange(len(labels)) != row for row in (labels == label).nonzero()[:5] if count > 1]
        logits = [balanced_score(model, support[rest], labels[rest], support[~rest]) for rest in rests]
        expected.append((sum(int(row.argmax()) == label for row in logits), len(rests)))
    scorer = Scorer(model, support, labels, [""] * len(counts), False, tiered=False)
    assert held_out.leave_one_out(scorer, 5) == expected


def test_a_costly_check_is_shared_among_the_classes(monkeypatch):
    monkeypatch.setattr(held_out, "WORK", 4 * 15)
    fitted = Classifier(Colours(BACKBONE)).fit(plain(COLOURS * 5), COLOURS * 5)
    assert list(fitted.leave_one_out().values()) == [(2, 2), (1, 1), (1, 1)]


def test_a_method_that_runs_out_of_memory_says_so(monkeypatch):
    monkeypatch.setattr(OneStep, "adapt", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(FslkitError, match="With 3 examples, this model does not fit in memory"):
        Classifier(OneStep(BACKBONE)).fit(plain(COLOURS), COLOURS).predict(plain(COLOURS))


@pytest.mark.slow
def test_clip_keeps_the_names_of_classes_that_have_no_example_yet(tiny_clip, tmp_path):
    fitted, photos = Classifier(build("clip", **tiny_clip)).fit([], COLOURS), plain(["navy", "pink", "tan"])
    before = fitted.predict_proba(photos)
    fitted.correct(plain(["red"]), ["red"]).save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved")
    assert np.allclose(loaded.predict_proba(photos), before) and loaded.predict(plain(["red"])) == ["red"]
    after = loaded.correct(plain(["lime", "green"]), ["lime"] * 2).predict_proba(photos)
    assert not np.allclose(after, before) and loaded.leave_one_out()["lime"][1] == 2


@pytest.mark.slow
def test_clip_refuses_names_that_mean_nothing(tiny_clip):
    model = build("clip", **tiny_clip)
    for names in (["n08615374", "n01440764"], ["class_1", "Class2"], [0, 1]):
        with pytest.raises(FslkitError, match="mean nothing to it"):
            Classifier(model).fit(plain(COLOURS[:2]), names)
    for names in (["Boeing 737", "001.Black_footed_Albatross"], ["猫", "ox"]):
        Classifier(model).fit([], names)
    Classifier(build("clip", mix=1, **tiny_clip)).fit(plain(COLOURS[:2]), [0, 1])
    Classifier(build("clip", prompt="the digit {}", **tiny_clip)).fit([], [0, 1])
