"""Datasets and pictures that a program holds."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from fslkit import FslkitError, list_pictures, load_dataset
from fslkit.data.folders import labelled_pictures

PIXELS = np.random.RandomState(0).randint(0, 256, (60, 10, 12, 3), "uint8")
LABELS = np.arange(60) % 15
TENSORS = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255


class Lazy(Dataset):
    def __init__(self, classes=()):
        self.classes, self.reads = classes, 0

    def __len__(self):
        return len(PIXELS)

    def __getitem__(self, index):
        self.reads += 1
        return Image.fromarray(PIXELS[index]), int(LABELS[index])


@pytest.mark.parametrize(
    "source",
    [
        (TENSORS, torch.from_numpy(LABELS)),
        [[Image.fromarray(one) for one in PIXELS], [str(label) for label in LABELS]],
        (list(TENSORS), LABELS[:, None]),
        TensorDataset(TENSORS, torch.from_numpy(LABELS)),
        Subset(Subset(Lazy(), range(59, -1, -1)), range(59, -1, -1)),
    ],
)
def test_the_same_pixels_are_the_same_dataset_in_any_container(source):
    data, expected = load_dataset(name=source), load_dataset((PIXELS, LABELS))
    assert data.train.describe() == expected.train.describe() != expected.val.describe()
    assert [len(split.classes) for split in (data.train, data.val, data.test)] == [5, 5, 5]
    test = pickle.loads(pickle.dumps(data.test))
    assert np.array_equal(test.read(5), PIXELS[int(test.classes[1]) + 15])


def test_a_lazy_dataset_is_read_on_demand_and_gives_its_names():
    source = Lazy([f"kind {letter}" for letter in "abcdefghijklmno"])
    test = load_dataset(source).test
    before = source.reads
    test.read(0), test.read(0)
    assert source.reads == before + 2 and all(name.startswith("kind ") for name in test.classes)
    assert len(set(labelled_pictures(Lazy(["twin"] * 15))[1])) == 15


def test_an_image_folder_or_its_paths_are_the_folder_itself(toy_folder):
    expected, source = load_dataset(toy_folder).val, ImageFolder(toy_folder)
    paths, labels = zip(*((path, source.classes[label]) for path, label in source.samples))
    assert load_dataset(source).val.describe() == expected.describe()
    assert load_dataset((np.array(paths), labels)).val.describe() == expected.describe()
    smaller = load_dataset(ImageFolder(toy_folder, v2.Resize((8, 9)))).val
    assert smaller.classes == expected.classes and smaller.read(0).size == (9, 8)
    merged = ImageFolder(toy_folder, target_transform=lambda label: label // 5)
    assert load_dataset(merged).test.classes == ["0", "1", "2"]


def test_pixels_that_change_are_refused(toy_folder):
    with pytest.raises(FslkitError, match="random transforms"):
        load_dataset(ImageFolder(toy_folder, v2.RandomHorizontalFlip()))
    test = load_dataset((pixels := PIXELS.copy(), LABELS)).test
    pixels[:, 0, 0] += 1
    with pytest.raises(FslkitError, match="different pixels"):
        test.read(0)
    assert load_dataset((pixels, LABELS)).test.fingerprint != test.fingerprint


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "A dataset is a name"),
        (PIXELS, "A dataset is a name"),
        ({"a": PIXELS}, "A dataset is a name"),
        (DataLoader(Lazy()), "not this DataLoader"),
        ((PIXELS, LABELS[:5]), "60 pictures but 5 labels"),
        ((PIXELS, np.eye(15)[LABELS]), "one-hot"),
        ((PIXELS, [float("nan")] * 60), "not nan"),
        (([], []), "No pictures"),
        (([1, 2], [1, 2]), "A picture is"),
        ((TENSORS - 0.5, LABELS), "normalised"),
        (TensorDataset(TENSORS), r"\(picture, label\)"),
    ],
)
def test_anything_else_is_refused(source, message):
    with pytest.raises(FslkitError, match=message):
        load_dataset(source)


@pytest.mark.parametrize(
    ("sources", "count"),
    [
        (PIXELS, 60),
        (PIXELS[0], 1),
        (TENSORS[0], 1),
        (PIXELS[..., 0], 60),
        ([TENSORS[:2], PIXELS[0]], 3),
        (Lazy(), 60),
    ],
)
def test_one_picture_or_a_batch_is_listed(sources, count):
    pictures = list_pictures(sources)
    assert len(pictures) == count
    assert np.array_equal(pictures[0].getchannel(0), PIXELS[0, ..., 0])


def test_labelled_pictures_in_each_form(tmp_path, make_folder):
    for arguments in [(Lazy(),), ((PIXELS, LABELS),), (TENSORS, torch.from_numpy(LABELS))]:
        pictures, labels = labelled_pictures(*arguments)
        assert labels == LABELS.tolist() and np.array_equal(pictures[7], PIXELS[7])
    assert len(labelled_pictures(PIXELS[:3, ..., 0], "a b c".split())[0]) == 3  # noqa: SIM905
    paths, labels = labelled_pictures(make_folder(tmp_path, "ab", 2))
    assert labels == [path.parent.name for path in paths] == ["a", "a", "b", "b"]
    with pytest.raises(FslkitError, match="no labels"):
        labelled_pictures(paths[:2])


def test_own_pictures_are_framed_whole_which_is_no_part_of_the_fingerprint(toy_folder):
    data = load_dataset(toy_folder)
    assert data.test.framing == load_dataset((PIXELS, LABELS)).test.framing == "whole"
    for other in (load_dataset(toy_folder, framing="crop"), replace(data, framing="crop")):
        assert (other.test.framing, other.test.fingerprint) == ("crop", data.test.fingerprint)
    with pytest.raises(FslkitError, match="Unknown framing"):
        load_dataset(toy_folder, framing="pad")
