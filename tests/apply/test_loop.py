"""Round the loop: reuse, correct, check."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest

from fslkit import Classifier, FslkitError, list_pictures
from fslkit.apply.classifier.suggestions import teaching_order
from fslkit.apply.labelling import inputs
from fslkit.apply.labelling.checking import wilson
from fslkit.apply.labelling.picture_cache import content_key
from fslkit.storage import cache_dir


def write(path, rows):
    pd.DataFrame(rows, columns=["path", "label"]).to_csv(path, index=False)
    return path


def labels_in(table):
    return {path: (label, sure) for path, label, sure in pd.read_csv(table).values}


@pytest.fixture
def encoded(frozen, tmp_path, monkeypatch):
    """Gives how many pictures a function has the model encode, from a cache that starts empty."""
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path / "cache"))
    sizes = []
    frozen.backbone.register_forward_pre_hook(lambda _, images: sizes.append(len(images[0])))

    def count(work, *arguments):
        sizes.clear()
        work(*arguments)
        return sum(sizes[1:])  # the first is the probe

    return count


def test_only_a_new_picture_is_encoded(frozen, job, encoded):
    (support, queries), fitted = job, Classifier(frozen)
    assert (encoded(fitted.fit, support), encoded(fitted.predict, queries)) == (6, 12)
    before = fitted.predict_proba(queries)
    renamed = queries.rename(queries.with_name("renamed"))
    assert (encoded(fitted.fit, support), encoded(fitted.predict, renamed)) == (0, 0)
    assert np.array_equal(fitted.predict_proba(renamed), before)
    Image.new("RGB", (9, 9), "red").save(list_pictures(renamed)[0])
    Image.new("RGB", (9, 9), "blue").save(support / "図" / "new.png")
    assert (encoded(fitted.fit, support), encoded(fitted.predict, renamed)) == (1, 1)


def test_the_cache_never_gives_other_features(frozen, job, encoded, monkeypatch):
    fitted = Classifier(frozen).fit(job[0])
    file = next(path for path in (cache_dir() / "pictures").rglob("*") if path.is_file())
    file.write_bytes(file.read_bytes()[:-4] + b"junk")
    assert encoded(Classifier(frozen).fit, job[0]) == 1
    for options in ({"framing": "crop"}, {"limits": (0, 99)}):
        assert encoded(Classifier(frozen, **options).fit, job[0]) == 6
    next(frozen.backbone.parameters()).data *= 2
    assert encoded(fitted.predict, job[0]) == 6
    monkeypatch.setattr(type(frozen), "embed", lambda _, maps: maps[-1].flatten(1) + 1)
    assert encoded(fitted.predict, job[0]) == 6


def test_a_cache_that_cannot_be_written_stops_nothing(frozen, job, tmp_path, monkeypatch):
    expected = Classifier(frozen).fit(job[0]).predict(job[1])
    monkeypatch.setenv("FSLKIT_CACHE", str(write(tmp_path / "a-file", [])))
    assert np.array_equal(Classifier(frozen).fit(job[0]).predict(job[1]), expected)


def test_the_loop_by_the_command(fslkit, job, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = [str(path) for path in list_pictures("queries")]
    fslkit("classify", "support", "queries", *model, "--csv", "first.csv", "--save", "mine")
    shutil.rmtree("support")
    fslkit("classify", "mine", "queries", "--csv", "again.csv")
    assert labels_in("first.csv") == labels_in("again.csv")

    given = {photos[0]: "図", photos[1]: "A new one", photos[2]: "a NEW one", photos[3]: "None of these"}
    write("corrections.csv", given.items())
    write("checks.csv", [(path, "図") for path in photos[:1] + photos[4:]])
    for _ in range(2):  # the same corrections again add nothing
        sheets = ["--corrections", "corrections.csv", "--check", "checks.csv"]
        report = fslkit("classify", "mine", "queries", *sheets, "--save", "mine", "--csv", "second.csv")
        assert "With 4 corrected photos, there are 9 examples" in report
    labels = labels_in("second.csv")
    assert [labels[path] for path in given] == [
        (x, 1) for x in ("図", "A new one", "A new one", "none of these")
    ]
    assert {labels[path] for path in photos[4:]} == {("図", 1)}
    right = sum(Classifier.load("mine").predict(photos[4:]) == "図")  # the model's own labels
    untold = Classifier.load("mine").correct(photos[:1], [""]).predict(photos[:1])[0]  # with that taken back
    assert 0 < right < 8 and f"Checked: {right + (untold == '図')} of 9 right" in report
    assert "図 was labelled café, $x$: " in report
    fslkit("classify", "mine", "queries", "--csv", "third.csv")
    assert labels_in("third.csv") == labels


def test_a_correction_moves_an_example_and_the_last_one_wins(frozen, job):
    fitted, lone = Classifier(frozen).fit(job[0]), list_pictures(job[0] / "=cmd")
    fitted.correct(lone, ["café, $X$"]).correct(lone, ["図"])
    assert fitted.classes_.tolist() == ["café, $x$", "図"] and fitted.labels_.bincount().tolist() == [3, 3]
    assert fitted.predict(lone).tolist() == ["図"]
    with pytest.raises(FslkitError, match="fewer than two classes"):
        fitted.correct(job[0] / "café, $x$", ["図"] * 3)
    with pytest.raises(FslkitError, match="one picture, but have two labels"):
        fitted.correct(lone * 2, ["a", "b"])
    assert fitted.labels_.bincount().tolist() == [3, 3]


def test_numbers_as_labels_meet_their_text_in_a_csv(frozen, job, tmp_path):
    photos = list_pictures(job[1])
    fitted = Classifier(frozen).fit(job[0], [1, 2, 2, 2, 10, 10])
    fitted.correct(write(tmp_path / "a.csv", [(photos[0].name, "10")]), among=job[1])
    assert fitted.classes_.tolist() == [1, 2, 10] and fitted.predict(photos[0]).tolist() == [10]
    assert fitted.correct([photos[1]], ["new"]).predict(photos[:2]).tolist() == ["10", "new"]


def test_corrections_past_the_limit_keep_their_labels(frozen, job, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_SUPPORT", 8)
    labels = ["図"] * 11 + ["new"]
    fitted = Classifier(frozen).fit(job[0]).correct(job[1], labels)
    assert len(fitted.labels_) == 8 and "new" in fitted.classes_ and fitted.predict(job[1]).tolist() == labels


def test_an_example_does_not_count_in_the_check_under_any_name(frozen, job):
    shutil.copy(list_pictures(job[0])[0], job[1] / "=cmd" / "twin.png")
    labelling = Classifier(frozen).fit(job[0]).label(job[1])
    check = labelling.check(job[1])
    assert (check.total, check.taught) == (12, 1)
    offered = labelling.suggested(99), labelling.sample(99)
    assert all(len(photos) == 12 and "twin" not in str([p.source for p in photos]) for photos in offered)
    nothing = labelling.check(job[0])
    assert (nothing.total, nothing.elsewhere) == (0, 5) and "not known" in str(nothing)


def test_each_crowd_of_doubtful_photos_gets_one_suggestion_before_a_freak_does():
    places = [0] + [1] * 3 + [2] * 5 + [3] * 9 + [4] * 9  # 3 has an example, and the model is sure of 4
    probabilities = np.array([[0.99, 0.01] if place == 4 else [0.5, 0.5] for place in places])
    order = teaching_order(probabilities, torch.eye(5)[places], torch.eye(5)[[3]], 99)
    assert [places[row] for row in order[:4]] == [2, 1, 0, 4] and sorted(order) == list(range(27))


def test_the_sample_ignores_the_model_and_the_order(frozen, job):
    labelling = Classifier(frozen).fit(job[0]).label(job[1])
    other = Classifier(frozen).fit(job[0], [0, 1] * 3).label(list_pictures(job[1])[::-1])
    assert [photo.source for photo in labelling.sample(5)] == [photo.source for photo in other.sample(5)]


@pytest.mark.parametrize(("right", "total"), [(0, 1), (24, 24), (80, 112), (3, 50)])
def test_the_interval_is_wilson_s(right, total):
    assert wilson(right, total) == pytest.approx(binomtest(right, total).proportion_ci(method="wilson"))


def test_a_saved_classifier_takes_unknown_but_no_other_setting(fslkit, job, model, tmp_path):
    saved = tmp_path / "mine"
    fslkit("classify", job[1], *model, "--save", saved)
    same = [*model[:2], "--framing", "whole", "--csv", tmp_path / "labels.csv"]
    assert "none of these" in fslkit("classify", saved, job[0], "--unknown", *same)
    for option in ("--framing crop", "--model frozen-swin", "--transductive", "--bands 1", "--set size=32"):
        assert f"Leave out {option.split()[0]}," in fslkit(
            "classify", saved, job[0], *option.split(), fails=True
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("support", "Give the pictures to label"),
        ("notes.html queries", "not a folder of examples, a zip, a CSV or a saved"),
        ("support queries --review notes.html", "notes.html exists"),
        ("support queries --review page", "such as review.html"),
        ("support queries --save notes.html", "notes.html exists"),
        ("support queries --save x --csv x", "given for two outputs"),
        ("support queries --corrections old.csv --csv old.csv --force", "old.csv is an input"),
        ("support queries --check gone.csv", "Cannot read gone.csv"),
        ("support queries --sort-into queries/sorted", "outside queries"),
        ("support queries --sort-into .", "holds pictures of this job"),
        ("support queries --sort-into notes.html", "not a writable folder"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(fslkit, job, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.html").write_text("<p>mine, all mine")
    (tmp_path / "old.csv").write_text("path,label,confidence\n")
    before = sorted(tmp_path.rglob("*"))
    assert message in fslkit("classify", *arguments.split(), fails=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_our_own_guesses_are_no_truth(fslkit, job, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["classify", "support", "queries", *model, "--csv", "labels.csv"]
    fslkit(*command)
    table = pd.read_csv("labels.csv").assign(**{"true label": "図"})
    table.to_csv("ours.csv", index=False)
    table.drop(columns="confidence").to_csv("two.csv", index=False)
    for option in ("--check", "--corrections"):
        assert "the model's guesses" in fslkit(*command, option, "ours.csv", fails=True)
        assert "'label' and 'true label' differ" in fslkit(*command, option, "two.csv", fails=True)
    assert "no CSV here has" in fslkit(*command, "--check", "two.csv", "--label", "ture label", fails=True)
    right = sum(table["label"] == "図")
    assert right < 12 and f"{right} of 12 right" in fslkit(
        *command, "--check", "ours.csv", "--label", "True label"
    )


@pytest.mark.parametrize("from_page", [False, True])
def test_a_correction_stays_with_its_picture(frozen, job, tmp_path, from_page):
    photo, sheet = list_pictures(job[1])[0], tmp_path / "corrections.csv"
    sheet.write_text(f"path,label,picture key\n{photo.name},new,{content_key(photo) if from_page else ''}\n")

    def corrected():
        return Classifier(frozen).fit(job[0]).correct(sheet, among=job[1]).examples_.sources[6:]

    assert from_page or corrected() == [photo]
    moved = photo.rename(photo.with_name("moved.png"))
    Image.new("RGB", (9, 9), "red").save(photo)
    assert corrected() == [moved]
    moved.unlink()
    assert corrected() == []


def test_a_correction_can_be_taken_back(frozen, job, tmp_path):
    fitted, photos = Classifier(frozen).fit(job[0]), [list_pictures(job[1])[0], *list_pictures(job[0])[:2]]
    before = fitted.predict_proba(job[1])
    fitted.correct(photos, ["a slip", "図", "none of these"]).save(tmp_path / "saved")
    rows = [f'"{photo.name}",,{content_key(photo)}' for photo in photos]
    (tmp_path / "back.csv").write_text("\n".join(["path,label,picture key", *rows]), encoding="utf-8")
    for _ in range(2):
        loaded = Classifier.load(tmp_path / "saved").correct(tmp_path / "back.csv", among=job)
        assert np.allclose(loaded.predict_proba(job[1]), before, atol=1e-5)
        assert not any(photo.taught for photo in loaded.label(job[1]).photos)
        loaded.save(tmp_path / "saved")


def test_a_check_reaches_the_sorted_folders_and_teaches_nothing(frozen, job, tmp_path):
    fitted, photos = Classifier(frozen).fit(job[0]), list_pictures(job[1])
    before = fitted.predict_proba(photos)
    fitted.add_checks(photos[:2], ["new", "None of these"]).save(tmp_path / "saved")
    loaded = Classifier.load(tmp_path / "saved")
    labelling = loaded.label(photos)
    assert [copy.parent.name for copy in labelling.sort_into(tmp_path / "out")[:2]] == [
        "new",
        "none of these",
    ]
    check = labelling.check(photos[:1], ["new"])
    assert (check.right, check.total) == (0, 1) and np.array_equal(loaded.predict_proba(photos), before)
