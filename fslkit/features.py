"""Images -> features, computed once and kept in the cache."""

import hashlib
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from fslkit.bars import tqdm
from fslkit.data.episodes import check_images
from fslkit.data.feed import derived_seed
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import inference
from fslkit.errors import FslkitError, check_type
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel
from fslkit.storage import cache_dir, digest, scratch_folder

BATCH = 8  # images at a time, or 64 if they are tiny
SMALL_SPLIT = 3000  # evaluation stores a frozen backbone's maps (0.45 MB an image for Swin-T) up to this size
Compute = Callable[[range], list[Tensor]]  # image indices -> tensors with a row for each


class NotFinite(FslkitError):
    """A model gave NaN or infinity."""


def check_finite(values: Tensor, what: str) -> Tensor:
    if not values.isfinite().all():
        raise NotFinite(f"The model's {what} are not finite. If it was trained, train it with a lower `lr`.")
    return values


def weights_digest(module: nn.Module) -> str:
    checksum = hashlib.sha256()
    for tensor in module.state_dict().values():
        checksum.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return checksum.hexdigest()[:16]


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
            parts = [compute(rows)[0].cpu() for rows in _batches(images, backbone)]
            return check_finite(torch.cat(parts), "features")
        return _cached(compute, images, backbone, [weights_digest(model), type(model).__name__])[0]


def augmented_maps(backbone: Backbone, images: ImageSet, augment: str, copy: int) -> list[Tensor]:
    """As `backbone_maps`, of one augmented copy of each image. Every run gets the same copies."""
    pictures = Pictures(images, backbone, augment)

    def varied(row: int) -> Tensor:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derived_seed(copy, row))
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
    """One file, with a flat row for each image. It is named by the weights, the pictures and its checksum.

    A stored file is used only if it has that checksum, and if its first and last rows are what `compute`
    gives now. That catches what the name cannot, such as an edit to a model's code.
    """

    def flat(parts: list[Tensor]) -> np.ndarray:
        return (
            check_finite(torch.cat([part.flatten(1) for part in parts], 1).float(), "features").cpu().numpy()
        )

    first, last = compute(range(1)), compute(range(len(images) - 1, len(images)))
    ends, shapes = np.concatenate([flat(first), flat(last)]), [part.shape[1:] for part in first]
    view = [backbone.indices, backbone.resize, backbone.size, images.framing, images.prepare.reader.exact]
    if backbone.interpolation != "bilinear" or backbone.border:
        view += [backbone.interpolation, list(backbone.border)]
    folder, name = cache_dir() / "features", digest(weights, view, images.fingerprint, shapes)

    def is_good(file: Path) -> bool:
        if file.name != f"{name}-{_checksum(file)}.npy":
            return False
        return bool(np.abs(np.load(file, "r")[[0, -1]] - ends).max() <= 1e-4 * np.abs(ends).max())

    with FileLock(folder / f"{name}.lock"):
        stored = sorted(folder.glob(f"{name}-*.npy"))
        if not (file := next(filter(is_good, stored), None)):
            for stale in stored:
                with suppress(PermissionError):  # Windows keeps a file that is still mapped
                    stale.unlink()
            rows = (flat(compute(rows)) for rows in _batches(images, backbone))
            file = _write(folder, name, rows, (len(images), ends.shape[1]))
        table = torch.from_numpy(np.load(file, "c"))
    columns = table.split([shape.numel() for shape in shapes], 1)
    return [column.unflatten(1, shape) for column, shape in zip(columns, shapes)]


def _write(folder: Path, name: str, batches: Iterable[np.ndarray], shape: tuple[int, int]) -> Path:
    with scratch_folder(folder) as scratch:
        with (scratch / name).open("wb") as stream:
            np.lib.format.write_array_header_1_0(
                stream, {"descr": "<f4", "fortran_order": False, "shape": shape}
            )
            for batch in batches:
                stream.write(batch.tobytes())
        file = folder / f"{name}-{_checksum(scratch / name)}.npy"
        return file if file.exists() and _checksum(file) in file.name else (scratch / name).replace(file)


def _checksum(file: Path) -> str:
    crc = 0
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            crc = zlib.crc32(block, crc)
    return f"{crc:08x}"
