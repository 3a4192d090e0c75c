import shutil
import unicodedata

import numpy as np
import pytest
from scipy.io import savemat

from fslkit import FslkitError, load_dataset
from fslkit.data.cards import card_names, load_card, loose
from fslkit.data.folders import split_classes


def all_classes(data):
    return data.train.classes + data.val.classes + data.test.classes


@pytest.mark.parametrize("name", card_names())
def test_a_card_s_splits_share_no_class(name):
    classes = [loose(label) for split in load_card(name).splits.values() for label in split]
    assert len(classes) == len(set(classes)) == {"ucmerced": 21, "cars": 196}[name]


@pytest.mark.parametrize("count", [1, 14, 15, 16, 37, 200])
def test_a_seeded_split_shares_no_class_and_ignores_order(count):
    names = [f"c{i}" for i in range(count)]
    splits = split_classes(names)
    assert sorted(splits["train"] + splits["val"] + splits["test"]) == sorted(names)
    assert splits == split_classes(names[::-1])
    assert min(map(len, splits.values())) >= 5 if count >= 15 else len(splits["test"]) == count


def test_a_folder_s_own_class_split_is_kept(tmp_path, make_folder):
    for seed, (split, classes) in enumerate({"train": "ab", "valid": "cd", "Test": "ef"}.items()):
        make_folder(tmp_path / split, classes, 2, seed)
    data = load_dataset(tmp_path)
    assert (data.train.classes, data.val.classes, data.test.classes) == (["a", "b"], ["c", "d"], ["e", "f"])


def test_folders_that_split_images_are_pooled(tmp_path, make_folder):
    for seed, split in enumerate(["train", "test"]):
        make_folder(tmp_path / split, [f"c{i}" for i in range(15)], 2, seed)
    data = load_dataset(tmp_path)
    assert len(set(all_classes(data))) == len(all_classes(data)) == 15
    assert np.bincount(data.test.labels).tolist() == [4] * 5


def test_clutter_copies_and_location_change_nothing(tmp_path, make_folder):
    clean = make_folder(tmp_path / "clean", ["café", "b $x$"], 3)
    messy = shutil.copytree(clean, tmp_path / "elsewhere")
    for junk in [
        "b $x$/Thumbs.db",
        "b $x$/._a.png",
        ".DS_Store",
        "notes.txt",
        "__MACOSX/b/a.png",
        ".hidden/a.png",
    ]:
        (messy / junk).parent.mkdir(parents=True, exist_ok=True)
        (messy / junk).write_text("junk")
    shutil.copy(messy / "café" / "café00.png", messy / "café" / "z copy.PNG")
    (messy / "b $x$" / "loop").symlink_to(messy / "b $x$")
    (messy / "café").rename(messy / unicodedata.normalize("NFD", "café"))
    assert load_dataset(messy).test.describe() == load_dataset(clean).test.describe()
    (messy / "b $x$" / "b $x$00.png").write_bytes((clean / "b $x$" / "b $x$00.png").read_bytes() + b"\0")
    assert load_dataset(messy).test.fingerprint != load_dataset(clean).test.fingerprint


@pytest.mark.parametrize(
    ("extra", "message"), [("empty/notes.txt", "empty has no pictures"), ("a/x.HEIC", "x.HEIC")]
)
def test_a_folder_problem_is_named(tmp_path, make_folder, extra, message):
    (make_folder(tmp_path, "ab", 1) / extra).parent.mkdir(exist_ok=True)
    (tmp_path / extra).touch()
    with pytest.raises(FslkitError, match=message):
        load_dataset(tmp_path)


def test_unknown_names_are_refused():
    with pytest.raises(FslkitError, match="Unknown dataset or folder 'ucm'.*ucmerced"):
        load_dataset("ucm")
    with pytest.raises(FslkitError, match="Unknown profile 'fast'"):
        load_dataset("airfields", "fast")


def test_auto_falls_back_to_airfields_and_says_so(data_folder, capsys):
    data = load_dataset("auto")
    assert data.name == "airfields" and "fslkit data ucmerced" in capsys.readouterr().out
    assert not data_folder.exists()
    assert len(data.train.classes) >= 30 and np.bincount(data.train.labels).min() >= 20
    assert data.val.mask(3).size == data.val.read(3).size


def test_a_named_dataset_is_never_replaced_by_another(data_folder):
    with pytest.raises(FslkitError, match="Stanford Cars has no download.*--from"):
        load_dataset("cars")


def test_real_uc_merced(real_data):
    data = load_dataset("auto", "paper")
    assert (data.name, data.partial, data.query) == ("ucmerced", False, 5)
    assert (len(data.train), len(data.val), len(data.test)) == (1000, 499, 600)
    assert load_dataset("ucmerced", "quick").test.fingerprint == data.test.fingerprint


def test_cars_from_annotations_in_kaggle_s_doubled_folders(data_folder, make_folder):
    root = data_folder / "cars"
    for seed, half in enumerate(["cars_train", "cars_test"]):  # the halves reuse file names
        for i, path in enumerate(sorted(make_folder(root / half, [half], 2, seed, "jpg").glob("*/*"))):
            path.rename(path.with_name(f"{i + 1:05}.jpg"))
    for name, ids in {"cars_train_annos.mat": (1, 2), "cars_test_annos_withlabels.mat": (2, 174)}.items():
        rows = [(label, f"{i + 1:05}.jpg") for i, label in enumerate(ids)]
        savemat(root / name, {"annotations": np.array(rows, dtype=[("class", "O"), ("fname", "O")])})
    data = load_dataset("cars")
    assert data.partial and "partial" in data.test.caption
    assert data.train.classes == ["AM General Hummer SUV 2000", "Ram C/V Cargo Van Minivan 2012"]
    assert {path.relative_to(root).as_posix() for path in data.test.paths} == {
        "cars_train/cars_train/00002.jpg",
        "cars_test/cars_test/00001.jpg",
    }


def test_cars_from_class_folders(data_folder, make_folder):
    make_folder(data_folder / "cars" / "train", ["Ram C-V Cargo Van Minivan 2012"], 2, seed=0)
    make_folder(data_folder / "cars" / "test", ["ram_cv_cargo_van_minivan_2012"], 3, seed=1)
    images = load_dataset("cars").train
    assert (images.classes, len(images)) == (["Ram C/V Cargo Van Minivan 2012"], 5)
