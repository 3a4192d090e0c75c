import csv
import json
import os
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file
from sklearn.base import clone
from torch.testing import assert_close

from fslkit import Classifier, FslkitError, build, list_pictures, train
from fslkit.apply import classifier
from fslkit.apply.shipped import calibration_for
from fslkit.calibration import Calibration, calibrate
from fslkit.models.balance import balanced_score

SHOTS = {"=cmd": 1, "café, $x$": 3, "図": 2}


@pytest.fixture
def job(tmp_path, make_folder):
    """A support with unequal shots, and four queries of each class in nested folders."""
    make_folder(tmp_path / "queries", SHOTS, 7, seed=4)
    for name, shots in SHOTS.items():
        (tmp_path / "support" / name).mkdir(parents=True)
        for index, path in enumerate(sorted((tmp_path / "queries" / name).iterdir())[:3]):
            shutil.move(path, tmp_path / "support" / name) if index < shots else path.unlink()
    return tmp_path / "support", tmp_path / "queries"


@pytest.fixture
def frozen(tiny_timm):
    return build("timm:test_resnet", weights=tiny_timm["weights"], size=64)


@pytest.fixture(params=["frozen", "grcd", "bifrn"])
def subject(request, frozen, toy, tiny_timm):
    if request.param == "frozen":
        return frozen
    return train(request.param, toy, **(tiny_timm | {"dim": 16} if request.param == "grcd" else {"size": 32}))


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
    if getattr(subject, "model", subject).name == "bifrn":
        with pytest.raises(FslkitError, match="no transductive mode"):
            Classifier(subject, transductive=True).fit(job[0])
        return
    before, queries = Classifier(subject).fit(job[0]).predict_proba(job[1]), list_pictures(job[1])
    fitted = Classifier(subject, transductive=True).fit(job[0])
    assert not np.array_equal(fitted.predict_proba(queries[:1]), fitted.predict_proba(queries)[:1])
    assert np.array_equal(Classifier(subject).fit(job[0]).predict_proba(job[1]), before)


def test_a_saved_classifier_needs_nothing_else(subject, job, tmp_path):
    fitted = Classifier(subject, limits=(0, 4095)).fit(job[0])
    fitted.save(tmp_path / "saved")
    shutil.rmtree(job[0])
    loaded = Classifier.load(tmp_path / "saved")
    assert np.array_equal(loaded.predict_proba(job[1]), fitted.predict_proba(job[1]))
    assert (loaded.classes_.tolist(), loaded.reader_) == (list(SHOTS), fitted.reader_)
    assert str(tmp_path.parent).encode() not in (tmp_path / "saved").read_bytes()


def test_a_file_that_is_no_classifier_is_named(tmp_path):
    (tmp_path / "a").write_text("junk")
    save_file({"x": torch.ones(1)}, tmp_path / "b")
    save_file({"x": torch.ones(1)}, tmp_path / "c", {"fslkit": json.dumps({"format": 99})})
    for name, message in {
        "a": "not a saved",
        "b": "not a saved",
        "gone": "not a saved",
        "c": "newer",
    }.items():
        with pytest.raises(FslkitError, match=message):
            Classifier.load(tmp_path / name)


def test_scikit_learn_s_habits_with_a_hundred_classes(frozen):
    pictures = [
        Image.fromarray(np.random.RandomState(n).randint(0, 255, (4, 4, 3), "uint8")) for n in range(100)
    ]
    fitted = clone(Classifier(frozen)).fit(pictures, range(100, 0, -1))
    assert fitted.classes_.tolist() == list(range(1, 101)) and fitted.score(pictures, range(100, 0, -1)) == 1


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
    known = {1: Calibration(1, 0), 5: Calibration(5, 8)}
    assert np.allclose([calibration_for(known, k) for k in (1, 2, 50)], [(1, 0), (3.5, 5), (5, 8)])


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
    with pytest.raises(FslkitError, match="no calibration"):
        Classifier(frozen, unknown="?").fit(support).predict(queries)
    (support / "図" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(FslkitError, match="cut.jpg"):
        Classifier(frozen).fit(support)
    monkeypatch.setattr(classifier, "MAX_SUPPORT", 6)
    with pytest.raises(FslkitError, match="has 7 pictures. Keep at most 6"):
        Classifier(frozen).fit(support)


def test_the_command_reports_writes_text_and_goes_on_past_a_broken_query(
    fslkit, job, tiny_timm, monkeypatch, capsys
):
    support, queries = job
    monkeypatch.chdir(queries)
    (queries / "図" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    (queries / "図" / "phone.heic").write_bytes(b"")
    model = ["--model", "timm:test_resnet", "--set", f"weights={tiny_timm['weights']}"]
    message = fslkit("classify", support, ".", "gone.png", *model, "--csv", "../out.csv", fails=True)
    assert "3 of 15 queries" in message and all(
        name in message for name in ("cut.jpg", "phone.heic", "gone.png")
    )
    report = capsys.readouterr().out
    assert "needs two examples for it: =cmd." in report and "of 3 right" in report and "flatter" in report
    with (queries.parent / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["path", "label", "confidence"] and len(rows) == 12
    assert all((queries / row["path"]).is_file() and not row["path"].startswith("=") for row in rows)
    assert {row["label"] for row in rows} == {"'=cmd", "café, $x$", "図"}
    assert "name of a picture" in fslkit("classify", support, ".", "--csv", rows[0]["path"], fails=True)
