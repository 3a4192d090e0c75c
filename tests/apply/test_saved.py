"""Saved classifiers, of today's format and of the earlier ones.

format1.json and format2.json have the headers of files that fslkit 0.1.0 and 0.2.0 saved, and the answers
that those gave with them. The weights and pictures are drawn from their own names.
"""

import json
import shutil
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from fslkit import Classifier, FslkitError, build, list_pictures
from fslkit.apply.classifier import saved
from fslkit.data.transforms import centre_crop, to_batch
from fslkit.models.protonet import ProtoNet
from fslkit.models.registry import MODELS, Entry
from fslkit.transduction.wrapper import Transductive

STORED = json.loads(Path(__file__).with_name("format1.json").read_text())
LABELS = [0] * 6 + [1] * 7 + [2] * 9


def drawn(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).rand(*shape, 1)[..., 0]


def drawn_pictures(name, count):
    cells = (255 * drawn(name, (count, 2, 4, 3))).astype("uint8")
    return [Image.fromarray(one).resize((96, 48), Image.Resampling.NEAREST) for one in cells]


def drawn_model(name, settings):
    model, weights = build(name, pretrained=False, **settings), {}
    for key, value in model.state_dict().items():
        noise = torch.tensor(drawn(key, value.shape)).float() - 0.5
        if value.ndim > 1:
            weights[key] = noise * (24 / value[0].numel()) ** 0.5
        else:
            weights[key] = noise / 5 + (not key.endswith(("bias", "mean")))
    model.load_state_dict(weights)
    return model


@pytest.mark.parametrize("case", STORED)
def test_a_format_1_classifier_keeps_its_answers_also_when_saved_again(case, tmp_path):
    header, path, queries = STORED[case]["header"], tmp_path / "old", drawn_pictures("queries", 6)
    model = drawn_model(header["model"], header["settings"])
    squares = [centre_crop(picture, model.backbone) for picture in drawn_pictures("support", len(LABELS))]
    tensors = {f"model.{name}": value.contiguous() for name, value in model.state_dict().items()}
    tensors |= {"support": model.encode(to_batch(squares)).contiguous(), "labels": torch.tensor(LABELS)}
    save_file(tensors, path, {"fslkit": json.dumps(header)})
    for _ in range(2):
        loaded = Classifier.load(path)
        assert (loaded.framing, loaded.reader_.exact) == ("crop", True)
        assert loaded.predict(queries).tolist() == STORED[case]["labels"]
        assert np.allclose(loaded.predict_proba(queries), STORED[case]["probabilities"], atol=2e-3)
        loaded.save(path)
    photos = loaded.label([*drawn_pictures("support", 2), *queries]).photos
    assert [photo.taught for photo in photos] == [True] * 2 + [False] * 6  # known by their features
    assert loaded.correct(queries[:1], ["new"]).predict(queries[:1]).tolist() == ["new"]


def test_a_format_2_classifier_keeps_its_answers_also_when_saved_again(tmp_path):
    """It has a class of one and a class of four beside two of twelve, which today's rules treat otherwise."""
    stored = json.loads(Path(__file__).with_name("format2.json").read_text())
    header, path, queries = stored["header"], tmp_path / "old", drawn_pictures("queries", 30)
    model, labels = drawn_model(header["model"], header["settings"]), np.repeat([0, 1, 2, 3], [1, 4, 12, 12])
    fitted = Classifier(model, unknown="?").fit(drawn_pictures("support", 29), labels)
    assert fitted.predict(queries).tolist() != stored["labels"]
    tensors = {f"model.{name}": value.contiguous() for name, value in model.state_dict().items()}
    tensors |= {"support": fitted.support_, "labels": fitted.labels_}
    save_file(tensors, path, {"fslkit": json.dumps(header | {"checksum": saved._checksum(tensors)})})
    for _ in range(2):
        loaded = Classifier.load(path)
        assert loaded.predict(queries).tolist() == stored["labels"] and "?" in stored["labels"]
        assert np.allclose(loaded.predict_proba(queries), stored["probabilities"], atol=2e-4)
        loaded.save(path)


def test_a_saved_classifier_needs_nothing_else(subject, job, tmp_path):
    fitted = Classifier(subject, limits=(0, 4095)).fit(job[0])
    fitted.save(tmp_path / "saved")
    shutil.rmtree(job[0])
    loaded = Classifier.load(tmp_path / "saved")
    assert np.array_equal(loaded.predict_proba(job[1]), fitted.predict_proba(job[1]))
    assert (loaded.classes_.tolist(), loaded.reader_) == (fitted.classes_.tolist(), fitted.reader_)
    stored = (tmp_path / "saved").read_bytes()
    assert not any(private in stored for private in (str(tmp_path.parent).encode(), b"00.png", b"WEBP"))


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


@pytest.fixture
def path(frozen, job, tmp_path):
    Classifier(frozen).fit(job[0]).save(tmp_path / "saved")
    return tmp_path / "saved"


def test_a_half_zeroed_file_is_named(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(FslkitError, match="saved is damaged: its numbers"):
        Classifier.load(path)


def test_each_missing_key_is_named(path):
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["fslkit"])
    for key in header.keys() - {"format"}:
        rest = {name: value for name, value in header.items() if name != key}
        save_file(load_file(path), path.with_name(key), {"fslkit": json.dumps(rest)})
        with pytest.raises(FslkitError, match=f"it has no '{key}'"):
            Classifier.load(path.with_name(key))


def test_a_loaded_classifier_does_not_map_its_file(path):
    loaded = Classifier.load(path)
    before = loaded.support_.clone()
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert torch.equal(loaded.support_, before)


def test_save_replaces_only_a_saved_classifier(path, job):
    loaded, weights = Classifier.load(path), path.with_name("weights.safetensors")
    loaded.save(path)
    save_file({"x": torch.ones(1)}, weights)
    for other in (weights, next(job[0].glob("*/*.png"))):
        before = other.read_bytes()
        with pytest.raises(FslkitError, match="exists, and is not"):
            loaded.save(other)
        assert other.read_bytes() == before


def test_a_wrapped_model_on_your_own_backbone_opens_again(job, tmp_path):
    def module():
        return torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU())

    model = build("protonet", backbone=module(), size=32)
    fitted = Classifier(model, transductive=True).fit(job[0])
    expected = fitted.predict_proba(job[1])
    assert not np.allclose(Classifier(model).fit(job[0]).predict_proba(job[1]), expected)
    for one in (fitted, Classifier(Transductive(model), transductive=True).fit(job[0])):
        one.save(tmp_path / "saved")
        loaded = Classifier.load(tmp_path / "saved", backbone=module())
        assert np.array_equal(loaded.predict_proba(job[1]), expected) and loaded.calibration_ is None
    with pytest.raises(FslkitError, match="your own backbone"):
        Classifier.load(tmp_path / "saved")
    with pytest.raises(FslkitError, match="do not fit"):
        Classifier.load(tmp_path / "saved", backbone=torch.nn.Conv2d(3, 4, 3))


def test_another_module_with_the_same_weights_is_refused(job, tmp_path):
    def module(activation):
        return torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), activation)

    fitted = Classifier(build("protonet", backbone=module(torch.nn.ReLU()), size=32)).fit(job[0])
    fitted.save(tmp_path / "saved")
    for activation in (torch.nn.Sigmoid(), torch.nn.GLU(1)):
        with pytest.raises(FslkitError, match="no longer the one that .* was saved with"):
            Classifier.load(tmp_path / "saved", backbone=module(activation))


@pytest.mark.parametrize("edited", ["encode", "score"])
def test_an_edit_to_a_method_is_noticed(job, tmp_path, monkeypatch, edited):
    class Mine(ProtoNet):
        pass

    MODELS["mine"] = Entry(Mine, {"backbone": "conv4", "size": 32}, trains=False)
    Classifier(build("mine")).fit(job[0]).save(tmp_path / "saved")
    Classifier.load(tmp_path / "saved")
    monkeypatch.setattr(Mine, edited, lambda *given: -getattr(ProtoNet, edited)(*given))
    with pytest.raises(FslkitError, match="mine or its backbone is no longer"):
        Classifier.load(tmp_path / "saved")


def test_a_method_that_scores_at_random_opens_again(job, tmp_path):
    class Mine(ProtoNet):
        def score(self, *episode):
            return super().score(*episode) + np.random.default_rng().normal()

    MODELS["mine"] = Entry(Mine, {"backbone": "conv4", "size": 32}, trains=False)
    Classifier(build("mine")).fit(job[0]).save(tmp_path / "saved")
    assert len(Classifier.load(tmp_path / "saved").predict(job[1])) == 12


@pytest.mark.parametrize("verb", ["correct", "add_checks"])
def test_a_save_drops_no_answer(frozen, job, path, verb):
    photo = list_pictures(job[1])[:1]
    getattr(Classifier.load(path), verb)(photo, ["図"]).save(path)
    before, stale = path.read_bytes(), Classifier.load(path)
    with pytest.raises(FslkitError, match="saved holds your answers about 1 photos"):
        Classifier(frozen).fit(job[0]).save(path)
    assert path.read_bytes() == before
    getattr(Classifier(frozen).fit(job[0]), verb)(photo, ["=cmd"]).save(path)  # a new answer replaces it
    with pytest.raises(FslkitError, match="holds your answers"):
        stale.save(path)


def test_of_two_saves_at_once_one_is_refused(job, path, monkeypatch):
    both = [Classifier.load(path).correct([photo], ["図"]) for photo in list_pictures(job[1])[:2]]
    real, kept = saved.save, []
    monkeypatch.setattr(saved, "save", lambda *given: time.sleep(0.3) or real(*given))
    monkeypatch.setattr(Classifier, "_probe", lambda _: {})

    def save(one):
        with suppress(FslkitError):
            one.save(path)
            kept.append(one.examples_.corrections)

    threads = [threading.Thread(target=save, args=[one]) for one in both]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert kept == [Classifier.load(path).examples_.corrections]


def test_a_save_with_no_room_says_so_and_leaves_the_file(path):
    resource = pytest.importorskip("resource")
    loaded, before, limits = (
        Classifier.load(path),
        path.read_bytes(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(FslkitError, match="no room"):
            loaded.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
