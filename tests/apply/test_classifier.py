import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch.testing import assert_close

from fslkit import Classifier, FslkitError, build, list_pictures
from fslkit.apply.labelling import inputs
from fslkit.calibration import calibrate
from fslkit.data.transforms import to_batch
from fslkit.models.balance import balanced_score
from fslkit.models.base import FewShotModel


def test_no_label_depends_on_the_other_queries_or_on_the_order_of_the_support(subject, job):
    fitted, queries = Classifier(subject).fit(job[0]), list_pictures(job[1])
    together = fitted.predict_proba(job[1])
    assert together.shape == (12, 3) and np.allclose(together.sum(1), 1) and together.std(0).min() > 0
    assert np.allclose(np.concatenate([fitted.predict_proba(one) for one in queries]), together, atol=1e-4)
    paths = list_pictures(job[0])[::-1]
    from_pil = Classifier(subject).fit(
        [Image.open(path) for path in paths], [path.parent.name for path in paths]
    )
    assert np.allclose(from_pil.predict_proba(map(Image.open, queries)), together, atol=1e-4)
    assert fitted.predict(queries).tolist() == fitted.classes_[together.argmax(1)].tolist()


def test_transductive_is_a_choice_that_leaves_the_model_alone(subject, job):
    before, queries = Classifier(subject).fit(job[0]).predict_proba(job[1]), list_pictures(job[1])
    fitted = Classifier(subject, transductive=True).fit(job[0])
    if fitted.model_.name == "bifrn":  # it compares maps, and would lose by vectors
        assert np.array_equal(fitted.predict_proba(queries), before) and not fitted.transduction_
    else:
        assert not np.array_equal(fitted.predict_proba(queries[:1]), fitted.predict_proba(queries)[:1])
    assert np.array_equal(Classifier(subject).fit(job[0]).predict_proba(job[1]), before)


def test_scikit_learn_s_habits_with_a_hundred_classes(frozen):
    pictures = [
        Image.fromarray(np.random.RandomState(n).randint(0, 255, (4, 4, 3), "uint8")) for n in range(100)
    ]
    fitted = clone(Classifier(frozen)).fit(pictures, range(100, 0, -1))
    assert fitted.classes_.tolist() == list(range(1, 101)) and fitted.score(pictures, range(100, 0, -1)) == 1


def test_it_works_in_a_pipeline_under_a_search(frozen):
    labels = np.arange(3).repeat(4)
    pictures = np.zeros((12, 3 * 8 * 8), "uint8")  # flat rows, as scikit-learn's datasets have them
    pictures.reshape(12, 8, 8, 3)[range(12), :, :, labels] = 200 + np.arange(12)[:, None, None]
    steps = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(-1, 8, 8, 3)), Classifier(frozen))
    search = GridSearchCV(steps, {"classifier__framing": ["whole", "crop"]}, cv=2, error_score="raise")
    assert search.fit(pictures, labels).best_score_ == 1 and (search.predict(pictures) == labels).all()


def test_balancing_keeps_equal_shots_and_is_fair_to_a_rare_class(frozen):
    centres, labels = torch.randn(3, 200), torch.tensor([0, 1, 1, 1] + [2] * 8)
    truth = torch.arange(3).repeat_interleave(200)
    support, query = (
        F.normalize(2 + centres[rows] + 4 * torch.randn(len(rows), 200)) for rows in (labels, truth)
    )
    recall = [
        (s(support, labels, query).argmax(1) == truth)[:200].float().mean()
        for s in (frozen.score, lambda *a: balanced_score(frozen, *a))
    ]
    assert recall[1] > max(0.4, 3 * recall[0])
    equal = torch.arange(3).repeat(4)
    assert_close(balanced_score(frozen, support, equal, query), frozen.score(support, equal, query))


def test_refinement_is_soft_k_means():
    model, support, query = (
        build("frozen-swin", backbone="conv4", refine=3),
        torch.randn(2, 5),
        torch.randn(6, 5),
    )
    centres = support
    for _ in range(3):
        belongs = [(model.sharpness * F.cosine_similarity(q[None], centres)).softmax(0) for q in query]
        centres = torch.stack([support[n] + sum(b[n] * q for b, q in zip(belongs, query)) for n in range(2)])
    expected = 10 * F.cosine_similarity(query[:, None], centres, dim=-1)
    assert model.transductive
    assert_close(model.score(support, torch.arange(2), query).detach(), expected)


def test_calibration_finds_the_true_scale():
    logits = torch.randn(200, 50, 4)
    labels = torch.distributions.Categorical(logits=3 * logits).sample()
    scale, floor = calibrate([(logits, labels)])
    assert scale == pytest.approx(3, rel=0.05) and (logits.amax(-1) < floor).float().mean() == pytest.approx(
        0.05, abs=1e-3
    )


@pytest.mark.slow
def test_the_default_model_on_real_pictures_with_none_of_these(real_data):
    root = next(
        p for p in list_pictures(os.environ["FSLKIT_DATA"] + "/ucmerced") if p.stem == "forest00"
    ).parents[1]
    known, far = (["forest", "airplane"], ["harbor"])
    pictures = {name: list_pictures(root / name)[::12] for name in known + far}
    fitted = Classifier(unknown="?").fit([p for n in known for p in pictures[n][:3]], np.repeat(known, 3))
    for name, paths in pictures.items():
        assert (fitted.predict(paths[3:]) == (name if name in known else "?")).mean() > 0.8


def test_bad_supports_are_named(frozen, job, monkeypatch):
    support, queries = job
    with pytest.raises(FslkitError, match="Call `fit` first"):
        Classifier(frozen).predict(queries)
    with pytest.raises(FslkitError, match="two or more classes"):
        Classifier(frozen).fit(queries, ["same"] * 12)
    with pytest.raises(FslkitError, match="12 pictures but 2 labels"):
        Classifier(frozen).fit(queries, ["a", "b"])
    with pytest.raises(FslkitError, match="only with 10 or more different examples"):
        Classifier(frozen, unknown="?").fit(support)
    (support / "図" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(FslkitError, match="cut.jpg"):
        Classifier(frozen).fit(support)
    monkeypatch.setattr(inputs, "MAX_SUPPORT", 6)
    with pytest.raises(FslkitError, match="has 7 pictures. Keep at most 6"):
        Classifier(frozen).fit(support)


@pytest.mark.parametrize("shape", [(300, 60), (60, 300)])
def test_a_subject_at_the_edge_is_seen_by_default(frozen, shape):
    photos = [Image.new("RGB", shape, "grey") for _ in range(2)]
    for photo, colour in zip(photos, ("red", "blue")):
        photo.paste(colour, (0, 0, 60, 60))
    whole, crop = (Classifier(frozen, **options).fit(photos, [0, 1]) for options in ({}, {"framing": "crop"}))
    assert whole.predict(photos).tolist() == [0, 1] and np.allclose(crop.predict_proba(photos), 0.5)
    torch.testing.assert_close(frozen.encode(to_batch(whole.seen(photos))), whole.support_)


@pytest.mark.parametrize("model", [None, 3, torch.nn.Linear(2, 2), FewShotModel])
def test_a_model_of_the_wrong_type_is_named(model, job):
    with pytest.raises(FslkitError, match="`model` is a name"):
        Classifier(model).fit(job[0])


def test_a_failed_fit_leaves_the_earlier_one(frozen, job):
    fitted = Classifier(frozen).fit(job[0])
    before = fitted.predict(job[1])
    (job[0] / "new").mkdir()
    (job[0] / "new" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(FslkitError, match="cut.jpg"):
        fitted.fit(job[0])
    assert np.array_equal(fitted.predict(job[1]), before)


def test_arrays_tensors_and_datasets_are_pictures_too(frozen, job):
    paths = list_pictures(job[1])
    labels = torch.arange(3).repeat_interleave(4)
    expected = Classifier(frozen).fit(paths, labels.tolist()).predict_proba(paths)
    array = np.stack([np.asarray(Image.open(path)) for path in paths])
    tensor = torch.from_numpy(array).permute(0, 3, 1, 2) / 255
    dataset = torch.utils.data.TensorDataset(tensor, labels)
    for X, y in [(array, labels.numpy()), (tensor, labels), (dataset, None)]:
        assert np.allclose(Classifier(frozen).fit(X, y).predict_proba(X), expected)


def test_three_grey_pictures_are_three_after_a_fit_on_such_batches(frozen, tmp_path):
    greys = np.random.RandomState(0).randint(0, 255, (6, 9, 9), "uint8")
    Classifier(frozen).fit(greys, [0, 1, 2] * 2).save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved")
    assert loaded.predict(greys[:3]).tolist() == [0, 1, 2]
    assert len(loaded.predict(greys[:3].transpose(1, 2, 0))) == 1
    assert len(Classifier(frozen).fit(greys[:, None], [0, 1, 2] * 2).predict(greys[:3])) == 1


@pytest.mark.parametrize("classes", [[0.0, 1.0], [0, 1], [False, True]])
@pytest.mark.parametrize("given", [[1, 0], [1.0, 0.0], ["1", "0.0"]])
def test_a_number_is_one_label_however_it_is_written(frozen, job, classes, given):
    fitted, photos = Classifier(frozen).fit(job[0], classes * 3), list_pictures(job[1])
    assert fitted.correct(photos[:2], given).predict(photos[:2]).tolist() == [1, 0]
    assert fitted.classes_.tolist() == classes
    assert float(fitted.correct(photos[2:3], [2]).predict(photos[2])[0]) == 2
