"""The figures of docs/maps.md.

`python scripts/benchmarks/maps.py choice FOLDER`, `test FOLDER` or `large [DETAIL]`.

FOLDER has the Dubai scenes tile1_001.jpg to tile4_009.jpg, each with its NAME_mask.png. `choice` sees only
the four that end in _001, and `test` only the other eight. `large` needs Linux, and 1 GB of disk.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import torch
from rasterio.windows import Window

from fslkit import map_scene
from fslkit.apply.maps.examples import read_examples
from fslkit.apply.maps.labeller import fit_bands, fit_tokens, pixel_weights
from fslkit.apply.maps.samples import take_samples
from fslkit.apply.maps.scene import open_scene
from fslkit.apply.maps.windows import Windows
from fslkit.course.scenes import forest_map, random_points, read_known, score
from fslkit.course.town import draw_town
from fslkit.data.reading.images import Reader
from fslkit.devices import environment
from fslkit.models.registry import build_backbone
from fslkit.storage import shipped, write_json

POINTS, DRAWS = 10, (0, 1, 2)  # of each class, and their seeds
VIEWS = [(224, 0.5), (224, 1.0), (224, 2.0), (448, 1.0)]  # a window's size, and the detail
Row = dict[str, Any]


def scenes(folder: str, *endings: str) -> list[Path]:
    return [Path(folder, f"tile{tile}_{ending}.jpg") for tile in range(1, 5) for ending in endings]


def choice(folder: str) -> Row:
    """Every setting's mean over the scenes and draws. Each view of a scene is encoded once."""
    rows, forest = [], []
    for path in scenes(folder, "001"):
        known = read_known(path)
        forest += [score(forest_map(known, random_points(known, POINTS, n)), known.truth) for n in DRAWS]
        for size, detail in VIEWS:
            rows += [{"size": size, "detail": detail, **row} for row in _labellers(path, size, detail)]
    means = pd.DataFrame(rows).groupby(["size", "detail", "c", "band_weight"]).mean().round(1)
    return {
        "forest": pd.DataFrame(forest).mean().round(1).to_dict(),
        "rows": means.reset_index().to_dict("records"),
    }


@torch.no_grad()
def _labellers(path: Path, size: int, detail: float) -> Iterator[Row]:
    known = read_known(path)
    with open_scene(path, Reader()) as scene:
        windows, whole = (
            Windows(scene, build_backbone("dinov2", [-1], size), detail),
            Window(0, 0, scene.width, scene.height),
        )
        tokens, bands = cache(windows.tokens), scene.bands(whole)[0].transpose(1, 2, 0)
        for draw in DRAWS:
            taken = take_samples(scene, read_examples(random_points(known, POINTS, draw), "", ""), "")
            features = windows.at_points(tokens, taken.rows, taken.columns)
            weights = pixel_weights(taken.labels, taken.groups)
            by_bands = fit_bands(taken.bands, taken.labels, weights, 1.0)(bands)
            for c in (1.0, 10.0, 100.0):
                model = fit_tokens(features, taken.labels, weights, c)
                by_tokens = (
                    windows.at_pixels(lambda at, model=model: model(tokens(at)), whole)
                    .permute(1, 2, 0)
                    .numpy()
                )
                for weight in (0.0, 0.25, 0.5, 1.0):
                    values = (by_tokens + weight * by_bands).argmax(2) + 1
                    yield {"c": c, "band_weight": weight, **score(values, known.truth)._asdict()}


def test(folder: str) -> Row:
    """`map_scene` with its defaults, beside the forest on the same points."""
    rows = []
    for path, draw in product(scenes(folder, "005", "009"), DRAWS):
        known = read_known(path)
        points, truth = random_points(known, POINTS, draw), known.truth
        with tempfile.TemporaryDirectory() as scratch:
            result = map_scene(path, points, Path(scratch, "map.tif"))
            values, confidence = result.read()
        ours, forest = score(values, truth), score(forest_map(known, points), truth)
        recalls = [100 * np.mean(values[truth == n] == n) for n in range(1, len(known.classes) + 1)]
        figures = {"accuracy": ours.accuracy, "mean IoU": ours.mean_iou}
        figures |= {"forest's accuracy": forest.accuracy, "forest's mean IoU": forest.mean_iou}
        figures |= {"held-out estimate": 100 * result.held_out.accuracy, "mean recall": np.mean(recalls)}
        figures["mean confidence"] = confidence[truth > 0].mean()
        rows.append({"scene": path.stem, "draw": draw, **{k: round(float(v), 2) for k, v in figures.items()}})
    means = pd.DataFrame(rows).drop(columns=["scene", "draw"]).mean().round(1)
    return {"points a class": POINTS, "means": means.to_dict(), "rows": rows}


def write_scene(folder: Path, side: int) -> tuple[Path, Path]:
    """The drawn town over and over, in four bands of 16 bits and in strips, and a CSV of 50 points on it."""
    known, scene, examples = draw_town().known, folder / f"{side}.tif", folder / f"{side}.csv"
    town = 12 * known.picture.transpose(2, 0, 1)[[0, 1, 2, 1]].astype(np.uint16)
    (_, height, width), grid = town.shape, rasterio.Affine(10, 0, 300_000, 0, -10, 2_800_000)
    shape = {"width": side, "height": side, "count": 4, "dtype": "uint16"}
    with rasterio.open(scene, "w", driver="GTiff", crs="EPSG:32640", transform=grid, **shape) as file:
        for top in range(0, side, height):
            strip = town[:, : side - top, np.arange(side) % width]
            file.write(strip, window=Window(0, top, side, strip.shape[1]))
    random, lines = np.random.RandomState(0), ["column,row,class"]
    for column, row, name in random_points(known, POINTS, 0):  # each in any copy of the town
        across, down = random.randint([side // width, side // height])
        lines.append(f"{column + across * width},{row + down * height},{name}")
    examples.write_text("\n".join(lines))
    return scene, examples


def large(detail: str = "0.25") -> Row:
    """The command on a scene of Sentinel-2's size: all of it at `detail`, and its start at the default."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs, out = write_scene(Path(scratch), 10_980), Path(scratch, "whole.tif")
        runs = [_run(inputs, out, detail, stop) for stop in (140, None)]
        runs += [_run(inputs, Path(scratch, "part.tif"), "1", stop) for stop in (140, 180)]
        with rasterio.open(out) as file:
            return {"runs": runs, "pixels with a class": int(np.count_nonzero(file.read(1)))}


def _run(inputs: tuple[Path, Path], out: Path, detail: str, stop: int | None) -> Row:
    """One run, which is killed once `stop` windows are done."""

    def done() -> int:
        return len({file.parts[-2:] for file in out.parent.glob(f".{out.name}.*/*/*/*.npy")})

    options, before = ["--bands", "1,2,3", "--detail", detail, "--out", out], done()
    job = subprocess.Popen([sys.executable, "-m", "fslkit", "map", *inputs, *options])
    if stop:
        while done() < stop:
            if job.poll() is not None:
                sys.exit("The job ended before it could be killed.")
            time.sleep(1)
        job.kill()
    _, status, usage = os.wait4(job.pid, 0)
    if status and not stop:
        sys.exit("The job failed.")
    windows = {"windows done before": before, "killed at": done() if stop else None}
    cost = {"CPU seconds": round(usage.ru_utime + usage.ru_stime), "peak MB": usage.ru_maxrss // 1024}
    return {"detail": float(detail), **windows, **cost}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (choice, test, large)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    figures, file = jobs[sys.argv[1]](*sys.argv[2:]), shipped("figures") / "records" / "maps.json"
    record = json.loads(file.read_text()) if file.exists() else {}
    write_json(file, record | {sys.argv[1]: {**figures, "environment": environment()}})
    print(json.dumps({name: value for name, value in figures.items() if name != "rows"}, indent=1))
