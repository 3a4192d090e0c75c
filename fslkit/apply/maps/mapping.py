"""The work itself: learn from the examples' tokens, and then label the scene block by block."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fslkit import __version__
from fslkit.apply.maps.labeller import LEAST_EACH, LEAST_IN_ALL, BandModels, HeldOut, fit, hold_out
from fslkit.apply.maps.outputs import Area, Block, Files, write_map
from fslkit.apply.maps.progress import KeptWindows, progress_folder
from fslkit.apply.maps.samples import Samples
from fslkit.apply.maps.scene import Scene
from fslkit.apply.maps.windows import Corner, Values, Windows
from fslkit.data.notes import say
from fslkit.devices import inference, seeded
from fslkit.models.registry import build_backbone
from fslkit.progress_bars import tqdm
from fslkit.storage.digests import checksum, digest, weights_digest

BAR = {"desc": "mapping", "unit": "window", "leave": False, "mininterval": 1, "smoothing": 0.02}


def make_map(
    scene: Scene, samples: Samples, files: Files, settings: Mapping[str, Any], detail: float, force: bool
) -> tuple[HeldOut | None, list[Area]]:
    with seeded(0):  # so that a backbone with no weights is the same each time
        backbone = build_backbone(stages=[-1], **settings)
    with inference(backbone), progress_folder(files.map) as folder:
        return _run(Windows(scene, backbone, detail), samples, files, folder, force)


def _run(
    windows: Windows, samples: Samples, files: Files, folder: Path, force: bool
) -> tuple[HeldOut | None, list[Area]]:
    """Each window goes through the backbone once. Its logits are kept, and its tokens if it has examples."""
    kept_tokens, kept_logits = (KeptWindows(folder / name) for name in _names(windows, samples))
    if done := len(kept_tokens.corners() | kept_logits.corners()):
        say(f"Going on where it stopped: {done:,} of {len(windows):,} windows are done.")
    with tqdm(total=len(windows), initial=done, **BAR) as bar:

        def encode(corner: Corner) -> np.ndarray:
            tokens = windows.tokens(corner)
            bar.update()
            return tokens

        tokens = windows.at_points(kept_tokens.keeping(encode), samples.rows, samples.columns)
        held_out = hold_out(tokens, samples)
        with bar.external_write_mode():
            say(_estimate(held_out, samples))
        labeller = fit(tokens, samples.bands, samples.labels, samples.groups)

        def logits(corner: Corner) -> np.ndarray:
            kept = kept_tokens.find(corner)
            return labeller.of_tokens(encode(corner) if kept is None else kept)

        blocks = label_blocks(windows, kept_logits.keeping(logits), labeller.of_bands)
        return held_out, write_map(files, windows.scene, samples.classes, blocks, force)


def label_blocks(windows: Windows, token_logits: Values, of_bands: BandModels) -> Iterator[Block]:
    for block in windows.scene.blocks():
        bands, valid = windows.scene.bands(block)
        logits = windows.at_pixels(token_logits, block)  # [K, H, W]
        logits += torch.from_numpy(of_bands(bands.transpose(1, 2, 0))).permute(2, 0, 1)
        confidence, best = logits.softmax(0).max(0)
        percent = (100 * confidence).round().clamp(min=1)
        yield block, (best + 1).byte().numpy() * valid, percent.byte().numpy() * valid


def _names(windows: Windows, samples: Samples) -> tuple[str, str]:
    """A name for all that the tokens depend on, and one for all that their logits do."""
    scene, backbone, stat = windows.scene, windows.backbone, windows.scene.path.stat()
    pixels = [stat.st_size, stat.st_mtime_ns, checksum(scene.overview.tobytes())]
    reading = [scene.source.shown, scene.limits, windows.patch, windows.tops, windows.lefts]
    gaps = repr((scene.source.nodata, scene.fills, scene.border and scene.border.value))
    view = digest(
        __version__, pixels, reading, gaps, backbone.size, backbone.interpolation, weights_digest(backbone)
    )
    taught = [array.tolist() for array in (samples.rows, samples.columns, samples.labels, samples.groups)]
    return view, digest(view, taught)


def _estimate(held_out: HeldOut | None, samples: Samples) -> str:
    if held_out is None:
        counts = ", ".join(f"{name} {len(own)}" for name, own in zip(samples.classes, samples.members))
        return (
            f"A held-out estimate needs {LEAST_EACH} separate examples of each class, "
            f"and {LEAST_IN_ALL} in all. There are: {counts}."
        )
    return (
        f"Held-out accuracy: {held_out.accuracy:.0%}, over {held_out.examples} examples. "
        "Those that lie close together flatter it."
    )
