import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fslkit import FslkitError, load_dataset
from fslkit.data import fingerprints
from fslkit.data.drawn import airfields
from fslkit.data.folders import class_folders, split_classes


def all_classes(data):
    return data.train.classes + data.val.classes + data.test.classes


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
    ("extra", "message"), [("empty/notes.txt", "empty has no pictures"), ("a/x.NEF", "x.NEF")]
)
def test_a_folder_problem_is_named(tmp_path, make_folder, extra, message):
    (make_folder(tmp_path, "ab", 1) / extra).parent.mkdir(exist_ok=True)
    (tmp_path / extra).touch()
    with pytest.raises(FslkitError, match=message):
        load_dataset(tmp_path)


def test_unknown_names_are_refused():
    with pytest.raises(FslkitError, match="Unknown dataset or folder 'ucm'.*ucmerced"):
        load_dataset("ucm")
    with pytest.raises(FslkitError, match="The folder my/photos does not exist"):
        load_dataset("my/photos")
    with pytest.raises(FslkitError, match="is a file"):
        load_dataset(__file__)
    with pytest.raises(FslkitError, match="Unknown profile 'fast'"):
        load_dataset("airfields", "fast")


@pytest.mark.slow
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


NAME = st.text("abé図 ,$=-", min_size=1, max_size=4).filter(str.strip)
JUNK = ["Thumbs.db", ".DS_Store", "._a.jpg", "notes.txt", "__MACOSX/a/._a.jpg", ".ipynb_checkpoints/a.jpg"]


@given(
    st.dictionaries(
        NAME, st.sets(st.lists(NAME, min_size=1, max_size=3).map(tuple), min_size=1), min_size=1, max_size=3
    ),
    st.data(),
)
def test_a_scan_finds_every_picture_and_nothing_else(tmp_path_factory, classes, data):
    root = tmp_path_factory.mktemp("scan")
    expected = {  # each picture lies in its class folder, and may have a twin further down
        name: {root / name / f"{joint.join(parts)}.JPG" for parts in paths for joint in "/_"}
        for name, paths in classes.items()
    }
    pictures = sorted(set().union(*expected.values()))
    junk = [
        folder / data.draw(st.sampled_from(JUNK)) for folder in [root, *(path.parent for path in pictures)]
    ]
    for path in pictures + junk:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path), "utf-8")
    assert {name: set(paths) for name, paths in class_folders(root).items()} == expected


def test_a_large_class_is_read_once_until_a_file_changes(tmp_path, make_folder, monkeypatch):
    monkeypatch.setattr(fingerprints, "LARGE_CLASS", 2)
    first, read = load_dataset(make_folder(tmp_path, "ab", 3), "paper").test.fingerprint, []
    checksum = fingerprints._checksum
    monkeypatch.setattr(fingerprints, "_checksum", lambda path: read.append(path) or checksum(path))
    assert load_dataset(tmp_path, "paper").test.fingerprint == first and read == []
    make_folder(tmp_path, "b", 1, seed=9)
    assert load_dataset(tmp_path, "paper").test.fingerprint != first
    assert {path.parent.name for path in read} == {"b"}


@pytest.mark.parametrize(
    "damage", [lambda text: text[:30], lambda text: b"\xff" + text[1:], lambda text: b""]
)
def test_damaged_checksums_are_rebuilt(tmp_path, make_folder, monkeypatch, damage):
    monkeypatch.setattr(fingerprints, "LARGE_CLASS", 2)
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path / "cache"))
    before = load_dataset(make_folder(tmp_path / "d", "ab", 3), "paper").test.describe()
    stored = {file: file.read_bytes() for file in (tmp_path / "cache" / "checksums").iterdir()}
    for file, text in stored.items():
        file.write_bytes(damage(text))
    assert load_dataset(tmp_path / "d", "paper").test.describe() == before
    assert len(stored) >= 2 and all(file.read_bytes() == text for file, text in stored.items())


@pytest.mark.parametrize("file", ["images/{}/01.jpg", "masks/{}/00.png"])
def test_a_damaged_drawn_dataset_is_drawn_again(tmp_path, monkeypatch, file):
    name = airfields.SPLITS["test"][0]
    monkeypatch.setattr(airfields, "SPLITS", {"train": [], "val": [], "test": [name]})
    monkeypatch.setattr(airfields, "IMAGES_PER_CLASS", 2)
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    test = load_dataset("airfields").test
    assert (test.caption, test.framing) == ("airfields (drawn), test classes, quick", "crop")
    path = test.paths[0].parents[2] / file.format(name)
    whole = path.read_bytes()
    for damage in (path.unlink, lambda: path.write_bytes(whole[:-20] + bytes(20))):
        damage()
        load_dataset("airfields")
        assert path.read_bytes() == whole
    monkeypatch.setattr(airfields, "draw", None)  # a sound copy is left alone
    assert load_dataset("airfields").test.fingerprint == test.fingerprint


def grey_folder(root):
    """Files whose bytes are the same on every machine."""
    for label, name in enumerate("ab"):
        (root / name).mkdir(parents=True)
        for index in range(20):
            (root / name / f"{index:02}.pgm").write_bytes(b"P5 2 1 255 " + bytes([label, index]))
    return root


def test_the_same_pictures_have_one_fingerprint_by_any_route(tmp_path):
    whole = load_dataset(grey_folder(tmp_path), "paper").test
    routes = [
        load_dataset(tmp_path, "smoke").test,
        whole.first(17),
        whole.first(18).first(17),
        load_dataset(tmp_path, "smoke", limits=(0, 3000), bands=(3, 2, 1)).test,
    ]
    assert len({images.fingerprint for images in routes}) == 1
    assert routes[0].fingerprint not in (whole.fingerprint, whole.first(16).fingerprint)


def test_a_range_counts_where_it_changes_the_pictures(tmp_path):
    for label, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        Image.fromarray(np.array([[label, 900, 2000]], "uint16")).save(tmp_path / name / "deep.png")
    ranges = [(0, 3000), (0.0, 3000.0), (0, 2000)]
    whole, real, other = (load_dataset(tmp_path, limits=limits).test for limits in ranges)
    assert whole.fingerprint == real.fingerprint != other.fingerprint


def test_the_fingerprints_of_release_0_1_0_are_kept(tmp_path):
    whole = load_dataset(grey_folder(tmp_path), "paper").test
    assert whole.fingerprint == "db0c654fcce4796c"


def test_a_cap_keeps_each_class_s_first_images(toy_folder):
    images = load_dataset(toy_folder, "paper").test
    capped = images.first(2)
    assert [path.stem[-2:] for path in capped.paths] == ["00", "01"] * 5 and capped.labels.tolist() == sorted(
        [*range(5)] * 2
    )
    assert images.first(10).fingerprint == images.fingerprint != capped.fingerprint
