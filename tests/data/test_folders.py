"""The layouts that people's folders have. Only names and bytes matter here, so the files are text."""

import io
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fslkit import FslkitError, load_dataset
from fslkit.data.folders import class_folders, scan_dataset

needs_links = pytest.mark.skipif(os.name == "nt", reason="most Windows accounts may not make links")


def lay(root, layout):
    """`a,b/x,y` stands for a/x, a/y, b/x and b/y. Each gets two pictures, unless it names a file."""
    for pattern in layout.split():
        paths = [root]
        for level in pattern.split("/"):
            paths = [path / name for path in paths for name in level.split(",")]
        for path in paths:
            for file in [path] if path.suffix else [path / "1.jpg", path / "2.jpg"]:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(file.relative_to(root).as_posix())
    return root


def counts(files):
    return " ".join(f"{name}={len(paths)}" for name, paths in files.items())


@pytest.mark.parametrize(
    ("layout", "expected", "left_out"),
    [
        ("cat,dog", "cat=2 dog=2", 0),
        ("car,train", "car=2 train=2", 0),
        ("archive/images/cat,dog archive/labels/a.txt archive/preview.png", "cat=2 dog=2", 1),
        ("train,test/cat,dog", "cat=4 dog=4", 0),
        ("Training,Testing/cat,dog", "cat=4 dog=4", 0),
        ("train/cat,dog,fox val/cat,dog", "cat=4 dog=4 fox=2", 0),
        ("train,test/0,1,2", "0=4 1=4 2=4", 0),
        ("train,test/c0,c1", "c0=4 c1=4", 0),
        ("train,test/cat,dog train/preview.png", "cat=4 dog=4", 1),
        ("seg_train/seg_train/a,b seg_test/seg_test/a,b seg_pred/seg_pred", "a=4 b=4", 2),
        ("train/cat,dog test", "cat=2 dog=2", 2),
        ("train,valid/cat,dog test/unknown", "cat=4 dog=4", 2),
        ("sorted/cat,dog,fox rest", "cat=2 dog=2 fox=2", 2),
        ("cat,dog/images", "cat=2 dog=2", 0),
        ("cat,dog cat,dog/more,old", "cat=6 dog=6", 0),
        ("cat,dog fox/day,night", "cat=2 dog=2 fox=4", 0),
        ("pets/cat,dog trees/elm,oak", "pets/cat=2 pets/dog=2 trees/elm=2 trees/oak=2", 0),
        ("A/char1,char2 B/char1,char2,char3", "A/char1=2 A/char2=2 B/char1=2 B/char2=2 B/char3=2", 0),
        ("A,B,C,D/c1,c2", "A/c1=2 A/c2=2 B/c1=2 B/c2=2 C/c1=2 C/c2=2 D/c1=2 D/c2=2", 0),
    ],
)
def test_the_classes_are_where_the_pictures_are(tmp_path, capsys, layout, expected, left_out):
    files = class_folders(lay(tmp_path, layout))
    said = capsys.readouterr().out
    assert counts(files) == expected and scan_dataset(tmp_path)[0] == files
    assert f"Found {len(files)} classes and {sum(map(len, files.values()))} pictures" in said
    assert f"Left out {left_out} pictures" in said if left_out else "Left out" not in said


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ("a.jpg", "no class folders"),
        ("train,test", "look like splits"),
        ("train/cat,dog val test", "look like splits"),
        ("cat,dog/train,val,test", "test/ in each of cat, dog"),
        ("cat,dog/front,side,top", "front/ in each of cat, dog"),
        ("d/lernen,probe/cat,dog,fox", "cat/ in each of lernen, probe"),
        ("cat dog/park,home", "cat/ holds pictures, but dog/ holds folders"),
        ("cat,dog backup/cat,dog", "cat/ is both beside backup/ and inside it"),
        ("Greek,Latin/character01,character02", "character01/ in each of Greek, Latin"),
        ("cat,dog,fox,owl/front,side", "front/ in each of cat, dog, fox, owl"),
        ("cat,dog/inside,outside", "inside/ in each of cat, dog"),
        ("cat,dog/inside,outside fox", "fox/ holds pictures"),
        ("fold1,fold2,fold3,fold4/class1,class2", "class1/ in each of"),
        ("pets/cat,dog,other trees/elm,oak,other", "other/ in each of pets, trees"),
        ("train/Cat,dog test/cat,dog", "capital letters"),
        ("train,test/cat,dog test/fox/a.txt", "fox has no pictures"),
    ],
)
def test_a_doubtful_layout_is_refused_with_its_cause(tmp_path, layout, cause):
    with pytest.raises(FslkitError, match=cause):
        class_folders(lay(tmp_path, layout))


WORDS = st.text("abcé図-", min_size=1, max_size=4)


@given(
    st.lists(WORDS, max_size=2),
    st.sets(st.sampled_from(["train", "Testing", "seg_val"]), min_size=1),
    st.sets(WORDS, min_size=4, max_size=5),
)
def test_wrappers_and_splits_change_no_class(tmp_path_factory, wrappers, splits, classes):
    root = lay(tmp_path_factory.mktemp("tree"), "/".join([*wrappers, ",".join(splits), ",".join(classes)]))
    assert counts(class_folders(root)) == " ".join(f"{name}={2 * len(splits)}" for name in sorted(classes))


def test_splits_that_share_no_class_keep_their_roles(tmp_path):
    splits = scan_dataset(lay(tmp_path / "one", "d/Training/a,b d/valid/c,d d/Testing/e,f"))[1]
    assert splits == {"train": ["a", "b"], "val": ["c", "d"], "test": ["e", "f"]}
    splits = scan_dataset(lay(tmp_path / "two", "train/A/c1,c2 train/B/c1,c2,c3 test/C/c1,c2 test/B/c4,c5"))[
        1
    ]
    assert splits["test"] == ["B/c4", "B/c5", "C/c1", "C/c2"] and len(splits["train"]) == 5
    assert scan_dataset(lay(tmp_path / "three", "train/a,b,c test"))[1]["test"] == ["a", "b", "c"]
    many = ",".join("abcdefghijklmno")
    assert len(scan_dataset(lay(tmp_path / "four", f"test/{many}"))[1]["test"]) == 15
    assert len(scan_dataset(lay(tmp_path / "five", f"train/{many}"))[1]["test"]) == 5


@needs_links
@pytest.mark.parametrize(
    ("link", "target"),
    [("cat/up", ".."), ("cat/up", "../.."), ("cat/pal", "../dog"), ("a", "dog"), ("fox/b", "../d/cat")],
)
def test_a_link_to_a_parent_or_a_sibling_merges_nothing(tmp_path, capsys, link, target):
    root = lay(tmp_path, "d/cat,dog fox elsewhere") / "d"
    (root / "fox").symlink_to(tmp_path / "fox")
    (root / link).symlink_to(target)
    assert counts(class_folders(root)) == "cat=2 dog=2 fox=2"
    assert f"listed folder: {root / link}." in capsys.readouterr().out


def test_a_file_in_two_places_and_a_hidden_picture_are_reported(tmp_path, capsys):
    lay(tmp_path, "train,test/cat,dog train/cat/.shy.jpg train/cat/._1.jpg")
    shutil.copy(tmp_path / "train/cat/1.jpg", tmp_path / "test/cat/3.jpg")
    shutil.copy(tmp_path / "train/cat/2.jpg", tmp_path / "train/dog/3.jpg")
    assert counts(class_folders(tmp_path)) == "cat=4 dog=5"
    said = capsys.readouterr().out
    assert "1 files are in two splits" in said and "1 files are in two classes" in said
    assert "Left out 1 pictures that are hidden" in said and ".shy.jpg" in said


def test_a_name_that_the_console_lacks_is_still_printed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    class_folders(lay(tmp_path, "café,図"))
    console.seek(0)
    assert "café, \\u56f3" in console.read()


def test_a_test_picture_is_never_trained_on(tmp_path, capsys):
    clean = load_dataset(lay(tmp_path, "train/a,b test/c,d")).train.describe()
    shutil.copy(tmp_path / "test/c/1.jpg", tmp_path / "train/a/0.jpg")
    data = load_dataset(tmp_path)
    assert data.train.describe() == clean and len(data.test) == 4
    assert "1 pictures are in two splits" in capsys.readouterr().out


def test_folders_and_names_are_checked_without_slow_libraries():
    code = """
import sys, fslkit.data.benchmarks.names
assert not {"numpy", "PIL", "torch"} & set(sys.modules)
import fslkit.data.folders
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
