"""Small parts of a dataset, for figures that are drawn while one waits."""

from dataclasses import replace

from fslkit.data.datasets import Dataset
from fslkit.data.imageset import ImageSet
from fslkit.features import encode
from fslkit.models.registry import build


def thinned(data: Dataset) -> Dataset:
    """At `quick`: about 250 pictures a split, at least 10 a class, and 5 queries.

    A split with twice the classes that a lesson needs, as CUB has, keeps every second one.
    """
    if data.profile.name != "quick":
        return data
    splits = {
        split: classes[:: max(1, len(classes) // (50 if split == "train" else 25))]
        for split, classes in data.splits.items()
    }
    return replace(data, splits=splits, profile=replace(data.profile, images=250, per_class=10, query=5))


def look_alike_images(data: Dataset) -> ImageSet:
    """Lesson 9's pictures: 30 of each of the five validation classes that frozen Swin-T finds most alike."""
    from fslkit.analysis.embeddings import (
        look_alikes,  # scikit-learn is slow to load, and few lessons need it
    )

    sample = thinned(data).val
    five = [sample.classes[n] for n in look_alikes(encode(build("frozen-swin"), sample), sample.labels, 5)]
    return replace(data, splits={**data.splits, "val": five}).val.first(30)
