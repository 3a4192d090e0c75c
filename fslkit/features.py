"""Images -> features, computed once and kept in the cache."""

import hashlib
from collections.abc import Callable, Iterable

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn
from tqdm.auto import tqdm

from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import inference
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel
from fslkit.storage import atomic, cache_dir, digest

BATCH = 8
SMALL_SPLIT = 2000  # evaluation stores a frozen backbone's maps (0.45 MB an image for Swin-T) up to this size
Compute = Callable[[range], list[Tensor]]  # image indices -> tensors with a row for each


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

        key = (weights_digest(backbone), backbone.indices, backbone.resize, backbone.size)
        return _cached(compute, images, key)


def encode(model: FewShotModel, images: ImageSet, cache: bool = True) -> Tensor:
    """`model.encode` of every image, in eval mode: [len(images), *]. With `cache`, kept for the next call."""
    backbone, pictures = model.backbone, Pictures(images, model.backbone)
    reusable = backbone.frozen and model.cacheable and backbone.indices and len(images) <= SMALL_SPLIT
    maps = backbone_maps(backbone, images) if reusable else None
    with inference(model) as device:

        def compute(rows: range) -> list[Tensor]:
            if maps is None:
                return [model.encode(pictures(rows).to(device))]
            return [model.embed([stage[rows.start : rows.stop].to(device) for stage in maps])]

        if not cache:
            return torch.cat([compute(rows)[0].cpu() for rows in _batches(images)])
        key = (weights_digest(model), type(model).__name__, backbone.indices, backbone.resize, backbone.size)
        return _cached(compute, images, key)[0]


def _batches(images: ImageSet) -> Iterable[range]:
    rows = [range(start, min(start + BATCH, len(images))) for start in range(0, len(images), BATCH)]
    return tqdm(rows, f"encoding {images.split} images", leave=False, unit="batch")


def _cached(compute: Compute, images: ImageSet, key: tuple[object, ...]) -> list[Tensor]:
    """One file, named by the weights and the pictures, with a flat row for each image.

    A stored file is used only if its first row is what `compute` gives now. That catches what the name
    cannot, such as an edit to a model's code.
    """

    def flat(parts: list[Tensor]) -> np.ndarray:
        return torch.cat([part.flatten(1) for part in parts], 1).float().cpu().numpy()

    probe = compute(range(1))
    first, shapes = flat(probe)[0], [part.shape[1:] for part in probe]
    file = cache_dir() / "features" / f"{digest(key, images.fingerprint, images.framing, shapes)}.npy"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists() or np.abs(np.load(file, "r")[0] - first).max() > 1e-3 * np.abs(first).max():
            with atomic(file) as temporary, temporary.open("wb") as stream:
                header = {"descr": "<f4", "fortran_order": False, "shape": (len(images), len(first))}
                np.lib.format.write_array_header_1_0(stream, header)
                for rows in _batches(images):
                    stream.write(flat(compute(rows)).tobytes())
        table = torch.from_numpy(np.load(file, "c"))
    columns = table.split([shape.numel() for shape in shapes], 1)
    return [column.unflatten(1, shape) for column, shape in zip(columns, shapes)]
