"""Sorting copies every photo, and touches nothing else."""

from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fslkit import Classifier, FslkitError, list_pictures
from fslkit.apply.labelling import sorting
from fslkit.apply.labelling.sorting import UNREAD, folder_names, sort_photos
from fslkit.storage.outputs import LIST

ODD = [
    "",
    ".",
    "..",
    "../up",
    "/",
    "a/b",
    "a_b",
    "a\\b",
    "C:",
    "CON",
    "nul.txt",
    "cat",
    "Cat",
    "cat ",
    "cat.",
]


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != LIST
    }


@given(st.lists(st.sampled_from([*ODD, "図" * 200, UNREAD, "é", "e\u0301"]) | st.text(), max_size=30))
def test_each_label_gets_a_folder_of_its_own_on_any_system(labels):
    names = list(folder_names(labels).values())
    assert len({name.casefold() for name in [*names, UNREAD]}) == len(set(labels)) + 1
    for name in names:
        assert PureWindowsPath("x", name).parts == ("x", name) and len(name.encode()) < 255
        assert name == name.strip(". ") and name.split(".")[0].upper() not in ("CON", "NUL")


def test_an_ordinary_label_is_its_folder():
    labels = ["café, noir", "図", "St. John's wort"]
    assert folder_names(labels) == dict(zip(labels, labels))


def test_equal_names_are_all_kept_and_a_second_sort_adds_nothing(tmp_path):
    photos, out = (
        {"1/a.jpg": b"one", "2/a.jpg": b"two", "3/a.jpg": b"two", "4/A.JPG": b"four"},
        tmp_path / "out",
    )
    for name, content in (photos | {"out/cat/a.jpg": b"mine"}).items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(content)
    for _ in range(2):
        copies = sort_photos([(tmp_path / name, "cat") for name in photos], out)
        assert [copy.read_bytes() for copy in copies] == list(photos.values()) and len(set(copies)) == 4
        assert len(contents(out)) == 5 and contents(out)["cat/a.jpg"] == b"mine"
    before = contents(tmp_path)
    assert before.items() >= photos.items()


def test_a_new_label_moves_the_kit_s_copy_and_never_one_that_was_moved_by_hand(tmp_path):
    photo, out = tmp_path / "a.jpg", tmp_path / "out"
    photo.write_bytes(b"one")
    sort_photos([(photo, "cat")], out)
    (copy,) = sort_photos([(photo, "dog")], out)
    assert contents(out) == {"dog/a.jpg": b"one"} and not (out / "cat").exists()
    copy.parent.rename(out / "cat")  # back to where the kit once had it
    with pytest.raises(FslkitError, match="a.jpg exists"):
        sort_photos([(photo, "dog")], out)
    assert list(contents(out)) == ["cat/a.jpg"]
    (copy,) = sort_photos([(photo, "dog")], out, force=True)
    assert list(contents(out)) == ["dog/a.jpg"]
    copy.write_bytes(b"retouched")
    sort_photos([(photo, "cat")], out, force=True)
    assert contents(out) == {"cat/a.jpg": b"one", "dog/a.jpg": b"retouched"} and photo.read_bytes() == b"one"


def test_the_command_sorts_a_broken_photo_too(fslkit, job, model, tmp_path):
    (job[1] / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    before = contents(job[1])
    assert "1 of 13" in fslkit("classify", *job, *model, "--sort-into", tmp_path / "out", fails=True)
    copies = contents(tmp_path / "out")
    assert sorted(copies.values()) == sorted(before.values()) and f"{UNREAD}/cut.jpg" in copies
    assert contents(job[1]) == before


def test_each_copy_is_under_its_label(frozen, job, tmp_path):
    fitted = Classifier(frozen).fit(job[0])
    copies = fitted.label(job[1]).sort_into(tmp_path / "out")
    assert [copy.parent.name for copy in copies] == fitted.predict(job[1]).tolist()
    assert [copy.name for copy in copies] == [path.name for path in list_pictures(job[1])]


def test_photos_of_one_name_cost_no_more_each(tmp_path, monkeypatch):
    photos = []
    for number in range(60):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "a.jpg").write_text(f"{number:02}")
        photos.append((tmp_path / str(number) / "a.jpg", "cat"))
    real, tried = sorting._names, []
    monkeypatch.setattr(sorting, "_names", lambda *given: (tried.append(0) or name for name in real(*given)))
    first = sort_photos(photos[1:], tmp_path / "out")
    assert sort_photos(photos, tmp_path / "out")[1:] == first and len(contents(tmp_path / "out")) == 60
    assert len(tried) == 59 + 60
