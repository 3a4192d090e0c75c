"""Each benchmark, in the layouts that its copies have."""

import hashlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from torchvision.datasets import CIFAR100

from fslkit import FslkitError, load_dataset
from fslkit.data.benchmarks.cards import benchmark_names, class_key, load_card
from fslkit.data.benchmarks.install import install

COUNTS = {
    "cars": (130, 17, 49),
    "cub": (100, 50, 50),
    "cub-frn": (100, 50, 50),
    "cub-bifrn": (130, 20, 50),
    "dogs": (70, 20, 30),
    "fc100": (60, 20, 20),
    "flowers": (51, 26, 25),
    "mini-imagenet": (64, 16, 20),
    "nwpu": (25, 10, 10),
    "omniglot": (1028, 172, 423),
    "tiered-imagenet": (351, 97, 160),
    "ucmerced": (10, 5, 6),
    "whu-rs19": (9, 5, 5),
}


def put(root, *names, size=(40, 30), kind="JPEG"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        colour = tuple(hashlib.md5(name.encode()).digest()[:3])
        Image.new("RGB", size, colour).save(root / name, kind)
    return root


def contents(name):
    data = load_dataset(name, "paper")
    splits = (data.train, data.val, data.test)
    return {
        s.classes[n]: [p.name for p, own in zip(s.paths, s.labels) if own == n]
        for s in splits
        for n in set(s.labels)
    }


@pytest.mark.parametrize("name", benchmark_names())
def test_a_card_has_the_published_counts_and_no_class_twice(name):
    card = load_card(name)
    assert tuple(map(len, card.splits.values())) == COUNTS[name.removesuffix("-cropped")]
    classes = [class_key(label) for split in card.splits.values() for label in split]
    assert len(classes) == len(set(classes))
    assert (card.size, card.query) == (
        {"fc100": 84, "mini-imagenet": 84, "tiered-imagenet": 84, "omniglot": 28}.get(name, 224),
        5 if name in ("nwpu", "omniglot", "ucmerced", "whu-rs19") else 15,
    )


def test_cub_s_splits():
    chen, frn, bifrn = (set(load_card(name).splits["test"]) for name in ("cub", "cub-frn", "cub-bifrn"))
    assert frn == bifrn and not chen & frn


def test_cub_with_twins_masks_and_a_box_past_the_edge(data_folder):
    root, bird = data_folder / "cub" / "CUB_200_2011", "003.Sooty_Albatross"
    put(root, f"images/{bird}/a.jpg", f"images/{bird}/a_rgb.jpg", f"segmentations/{bird}/a.png")
    assert contents("cub") == {bird: ["a.jpg"]}
    with pytest.raises(FslkitError, match="needs images.txt and bounding_boxes.txt"):
        load_dataset("cub-cropped")
    (root / "images.txt").write_text(f"7 {bird}/a.jpg\r\n\r\n")
    (root / "bounding_boxes.txt").write_text("7 30.0 5.0 20.0 10.0\r\n")
    whole, cropped = load_dataset("cub-bifrn").test, load_dataset("cub-bifrn-cropped").test
    assert (whole.read(0).size, cropped.read(0).size) == ((40, 30), (20, 10))
    assert cropped.read(0).getpixel((9, 0)) == whole.read(0).getpixel((39, 5)) != (0, 0, 0)
    assert cropped.read(0).getpixel((10, 0)) == (0, 0, 0)
    assert whole.mask(0).getbbox() == (30, 5, 40, 15) and whole.fingerprint != cropped.fingerprint


def test_dogs_by_wordnet_id(data_folder):
    put(data_folder / "dogs/images/Images", "n02085620-renamed/a.jpg", "Whippet/n02091134_1.jpg")
    put(data_folder / "dogs/images/Images", "n02085620-renamed/png.jpg", kind="PNG")
    assert contents("dogs") == {
        "n02085620-Chihuahua": ["a.jpg", "png.jpg"],
        "n02091134-whippet": ["n02091134_1.jpg"],
    }


@pytest.mark.parametrize(
    "names",
    [
        ("images/n0193011200000005.jpg", "images/n0193011200000006.jpg"),
        ("train/n01930112/a.JPEG", "val/n01930112/b.JPEG"),
    ],
)
def test_mini_imagenet_flat_or_split_by_image_is_shrunk_to_84(data_folder, names):
    put(data_folder / "mini-imagenet", *names, size=(300, 200))
    assert contents("mini-imagenet") == {"n01930112": [Path(name).name for name in names]}
    assert load_dataset("mini-imagenet").test.read(0).size == (84, 84)


def test_flowers_from_the_archive_with_its_labels_beside_it(data_folder, tmp_path):
    put(tmp_path / "source", *(f"jpg/image_{n:05}.jpg" for n in (1, 2, 3)))
    archive = Path(shutil.make_archive(tmp_path / "102flowers", "gztar", tmp_path / "source"))
    with pytest.raises(FslkitError, match="has no imagelabels.mat"):
        install(load_card("flowers"), archive)
    savemat(tmp_path / "imagelabels.mat", {"labels": np.array([[102, 4, 102]], "uint8")})
    install(load_card("flowers"), archive)
    assert contents("flowers") == {
        "flower 102": ["image_00001.jpg", "image_00003.jpg"],
        "flower 4": ["image_00002.jpg"],
    }


def test_flowers_in_numbered_folders_are_pooled(data_folder):
    put(data_folder / "flowers", "train/4/a.jpg", "valid/4/b.jpg", "test/1/c.jpg")
    assert contents("flowers") == {"flower 1": ["c.jpg"], "flower 4": ["a.jpg", "b.jpg"]}


def test_whu_in_any_case_says_that_its_split_is_unconfirmed(data_folder):
    put(data_folder / "whu-rs19" / "RSDataset", "meadow/Meadow-1.JPG", "POND/pond_02.jpg")
    (data_folder / "whu-rs19" / "RSDataset" / "POND" / "Thumbs.db").write_text("junk")
    assert contents("whu-rs19") == {"Meadow": ["Meadow-1.JPG"], "Pond": ["pond_02.jpg"]}
    assert "partial copy" in (caption := load_dataset("whu-rs19").test.caption) and "unconfirmed" in caption


def test_fc100_from_cifar_s_batches_which_are_checked_before_they_are_loaded(
    data_folder, tmp_path, monkeypatch
):
    (folder := tmp_path / "cifar-100-python").mkdir()
    files = {
        "train": {"data": np.full((2, 3072), [[1], [2]], "uint8"), "fine_labels": [0, 1]},
        "test": {"data": np.full((1, 3072), 3, "uint8"), "fine_labels": [1]},
        "meta": {"fine_label_names": ["apple", "baby"]},
    }
    sums = {}
    for name, value in files.items():
        (folder / name).write_bytes(pickle.dumps(value))
        sums[name] = hashlib.md5(pickle.dumps(value)).hexdigest()
    with pytest.raises(FslkitError, match="not the official CIFAR-100"):
        install(load_card("fc100"), folder)
    monkeypatch.setattr(CIFAR100, "train_list", [["train", sums["train"]]])
    monkeypatch.setattr(CIFAR100, "test_list", [["test", sums["test"]]])
    monkeypatch.setattr(CIFAR100, "meta", CIFAR100.meta | {"md5": sums["meta"]})
    install(load_card("fc100"), folder)
    assert contents("fc100") == {"apple": ["train_00000.png"], "baby": ["test_00000.png", "train_00001.png"]}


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
