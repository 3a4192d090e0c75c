"""Images -> features, computed once and kept in the cache."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from uuid import uuid4

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from fslkit.data.episodes import check_images
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import derived_seed, inference, keeping_freed_memory, seeded
from fslkit.errors import FslkitError, check_type
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel
from fslkit.progress_bars import tqdm
from fslkit.storage import cache_dir
from fslkit.storage.cache import Cache
from fslkit.storage.digests import digest, weights_digest

BATCH = 8  # images at a time, or 64 if they are tiny
SMALL_SPLIT = 3000  # evaluation stores a frozen backbone's maps (0.45 MB an image for Swin-T) up to this size
Compute = Callable[[range], list[Tensor]]  # image indices -> tensors with a row for each


class NotFinite(FslkitError):
    """A model gave NaN or infinity."""


def check_finite(values: Tensor, what: str) -> Tensor:
    if not values.isfinite().all():
        raise NotFinite(f"The model's {what} are not finite. If it was trained, train it with a lower `lr`.")
    return values


def backbone_maps(backbone: Backbone, images: ImageSet, pooled: bool = False) -> list[Tensor]:
    """The backbone's maps of every image, each [len(images), C, H, W], read from disk as they are needed.

    If `pooled`, each is averaged over its positions: [len(images), C].
    """
    pictures = Pictures(images, backbone)
    with inference(backbone) as device:

        def compute(rows: range) -> list[Tensor]:
            return [stage.mean((2, 3)) if pooled else stage for stage in backbone(pictures(rows).to(device))]

        return _cached(compute, images, backbone, weights_digest(backbone))


def encode(model: FewShotModel, images: ImageSet, cache: bool = True) -> Tensor:
    """`model.encode` of every image, in eval mode: [len(images), *]. With `cache`, kept for the next call."""
    check_type("model", model, FewShotModel, "a model from `fslkit.build`, or a run's `.model`")
    check_images(images)
    backbone, pictures = model.backbone, Pictures(images, model.backbone)
    maps = backbone_maps(backbone, images) if uses_stored_maps(model, images) else None
    with inference(model) as device:

        def compute(rows: range) -> list[Tensor]:
            if maps is None:
                return [model.encode(pictures(rows).to(device))]
            return [model.embed([stage[rows.start : rows.stop].to(device) for stage in maps])]

        if not cache:
            with keeping_freed_memory():
                parts = [compute(rows)[0].cpu() for rows in _batches(images, backbone)]
            return check_finite(torch.cat(parts), "features")
        return _cached(compute, images, backbone, [weights_digest(model), type(model).__name__])[0]


def augmented_maps(backbone: Backbone, images: ImageSet, augment: str, copy: int) -> list[Tensor]:
    """As `backbone_maps`, of one augmented copy of each image. Every run gets the same copies."""
    pictures = Pictures(images, backbone, augment)

    def varied(row: int) -> Tensor:
        with seeded(derived_seed(copy, row)):
            return pictures([row])

    with inference(backbone) as device:

        def compute(rows: range) -> list[Tensor]:
            return backbone(torch.cat([varied(row) for row in rows]).to(device))

        return _cached(compute, images, backbone, [weights_digest(backbone), augment, images.flips, copy])


def uses_stored_maps(model: FewShotModel, images: ImageSet) -> bool:
    return (
        model.backbone.frozen
        and model.cacheable
        and bool(model.backbone.indices)
        and len(images) <= SMALL_SPLIT
    )


def _batches(images: ImageSet, backbone: Backbone) -> Iterable[range]:
    """The first and the last image go alone, as they do when the cache is checked, and so round alike."""
    last = max(1, len(images) - 1)
    starts = [0, *range(1, last, 64 if backbone.size < 32 else BATCH), last, len(images)]
    rows = [range(start, stop) for start, stop in pairwise(starts) if start < stop]
    return tqdm(rows, f"encoding {images.split} images", leave=False, unit="batch")


def _cached(compute: Compute, images: ImageSet, backbone: Backbone, weights: object) -> list[Tensor]:
    """One table in the cache, with a flat row for each image. It is named by the weights and the pictures.

    A stored table is used only if its first and last rows are what `compute` gives now. That catches what
    the name cannot, such as an edit to a model's code.
    """

    def flat(parts: list[Tensor]) -> np.ndarray:
        return (
            check_finite(torch.cat([part.flatten(1) for part in parts], 1).float(), "features").cpu().numpy()
        )

    def mapped(key: str) -> np.ndarray:
        return np.memmap(cache.folder / key, np.float32, "c", shape=(len(images), ends.shape[1]))

    def is_good(key: str) -> bool:
        return cache.has(key) and np.abs(mapped(key)[[0, -1]] - ends).max() <= 1e-4 * np.abs(ends).max()

    first, last = compute(range(1)), compute(range(len(images) - 1, len(images)))
    ends, shapes = np.concatenate([flat(first), flat(last)]), [part.shape[1:] for part in first]
    view = [backbone.indices, backbone.resize, backbone.size, backbone.interpolation, backbone.border]
    name = digest(weights, view, images.framing, images.prepare.reader.exact, images.fingerprint, shapes)
    cache = Cache(cache_dir() / "features")
    with FileLock(cache.folder / f"{name}.lock"):
        stored = sorted(cache.folder.glob(f"{name}-*"))
        if not (key := next((file.name for file in stored if is_good(file.name)), None)):
            for stale in stored:
                with suppress(PermissionError):  # Windows keeps a file that is still mapped, hence a new name
                    stale.unlink()
            key = f"{name}-{uuid4().hex[:8]}"
            with keeping_freed_memory():
                cache.write(key, (flat(compute(rows)).tobytes() for rows in _batches(images, backbone)))
        table = torch.from_numpy(mapped(key))
    columns = table.split([shape.numel() for shape in shapes], 1)
    return [column.unflatten(1, shape) for column, shape in zip(columns, shapes)]
