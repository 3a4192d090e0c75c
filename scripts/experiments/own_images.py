"""The measurements behind `classify`.

`python scripts/experiments/own_images.py NAME` writes figures/records/NAME.json.

aerial-choice       which parts and views frozen-aerial joins, and how sharply it refines (validation classes)
framing             how to show a model the whole of a picture that is not square (validation classes)
calibration         each frozen model's confidence scale and floor (validation classes)
leave-one-out       the CPU time of that check on 5,000 examples, against encoding them (random features)
"""

import hashlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps

from fslkit import build, evaluate, load_dataset, sample_episodes
from fslkit.apply.classifier import held_out
from fslkit.apply.classifier.calibrations import FILE as CALIBRATIONS
from fslkit.apply.classifier.calibrations import identity
from fslkit.apply.classifier.scoring import Scorer
from fslkit.calibration import calibrate
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures, View, centre_crop, frame, to_batch, whole
from fslkit.evaluation import score_episodes
from fslkit.models.aerial import join
from fslkit.models.base import FewShotModel
from fslkit.results import interval
from fslkit.storage import shipped, write_json

VAL_PER_CLASS = {"ucmerced": 50, "flowers": 10}
SHOTS = [1, 2, 3, 4, 5]
REFINE = 10  # the steps of a frozen model's own soft k-means that are calibrated


def figure(values: Any) -> str:
    return f"{np.mean(values):.1f} ± {interval(np.asarray(values, float)):.1f}"


def aerial_choice() -> dict[str, Any]:
    model, images = (
        build("frozen-aerial"),
        load_dataset("ucmerced", "paper").val.first(VAL_PER_CLASS["ucmerced"]),
    )
    views = []
    for turns in range(4):
        batches = Pictures(images, model.backbone)(range(len(images))).rot90(turns, (2, 3)).split(8)
        parts = [model.backbone.parts(batch) for batch in batches]
        views.append({name: torch.cat([part[name] for part in parts]) for name in parts[0]})

    def accuracies(features: torch.Tensor) -> list[float]:
        return [
            round(evaluate(model, images, shot=k, episodes=2000, features=features).accuracy, 2)
            for k in (1, 5)
        ]

    choices = [(names, count) for n in range(1, 5) for names in combinations(views[0], n) for count in (1, 4)]
    scores = {choice: accuracies(join(views[: choice[1]], choice[0])) for choice in choices}
    names, count = max(scores, key=lambda choice: sum(scores[choice]))
    model.refine, refined = REFINE, {}
    for model.sharpness in (5, 10, 20, 40, 80, 160):
        refined[model.sharpness] = accuracies(join(views[:count], names))
    rows = {f"{'+'.join(names)}, {count} views": both for (names, count), both in scores.items()}
    return {
        "images": repr(images),
        "episodes": 2000,
        "1-shot and 5-shot": rows,
        "best, by sharpness": refined,
    }


def squeezed(picture: Image.Image, view: View, stretch: float, blurred: bool = False) -> Image.Image:
    """The whole picture in a square. `stretch` 1 fills the square, and 0 keeps the shape and pads it."""
    size = view.size
    shape = [round(size * (side / max(picture.size)) ** (1 - stretch)) for side in picture.size]
    square = Image.new("RGB", (size, size), "grey")
    if blurred:
        square = picture.resize(square.size, Image.Resampling.BILINEAR).filter(ImageFilter.GaussianBlur(16))
    corner = ((size - shape[0]) // 2, (size - shape[1]) // 2)
    square.paste(picture.resize((shape[0], shape[1]), Image.Resampling.BILINEAR), corner)
    return square


WAYS: dict[str, Callable[[Image.Image, View], Image.Image]] = {
    "crop": centre_crop,
    "stretched": partial(squeezed, stretch=1),
    "half stretched, on grey": whole,
    "on grey": partial(squeezed, stretch=0),
    "on a blurred copy": partial(squeezed, stretch=0, blurred=True),
}


def off_centre(images: ImageSet, backgrounds: ImageSet, index: int) -> Image.Image:
    """A wide or tall photo with the picture at one end. Behind it is a corner of an unrelated picture."""
    random = np.random.default_rng(index)
    long = round(320 * random.choice([3 / 2, 16 / 9, 2, 5 / 2]))
    behind = backgrounds.read(int(random.integers(len(backgrounds))))
    corner = behind.crop((0, 0, behind.width // 3, behind.height // 3))
    photo = ImageOps.fit(corner, (long, 320) if random.random() < 0.5 else (320, long))
    subject, end = ImageOps.contain(images.read(index), (272, 272)), int(random.integers(2))
    photo.paste(subject, (end * (photo.width - subject.width), end * (photo.height - subject.height)))
    return photo


def vectors(model: FewShotModel, squares: list[Image.Image], seen: dict[str, torch.Tensor]) -> torch.Tensor:
    """`seen` spares a second pass for the same pixels: all ways but the crop agree on a square picture."""
    keys = [model.name + hashlib.sha256(square.tobytes()).hexdigest() for square in squares]
    new = [index for index, key in enumerate(keys) if key not in seen]
    for start in range(0, len(new), 8):
        rows = new[start : start + 8]
        with torch.autocast("cpu", torch.bfloat16):  # over twice as fast, where the CPU has it
            features = model.encode(to_batch(squares[row] for row in rows))
        seen.update(zip((keys[row] for row in rows), features.float()))
    return torch.stack([seen[key] for key in keys])


def framed_vectors(model: FewShotModel, images: ImageSet, framing: str) -> torch.Tensor:
    squares = [frame(images.read(index), model.backbone, framing) for index in range(len(images))]
    return vectors(model, squares, {})


def by_shots(
    model: FewShotModel, images: ImageSet, support: torch.Tensor, query: torch.Tensor
) -> dict[str, float]:
    """5-way accuracy, with the examples' features from `support` and the queries' from `query`."""
    accuracies = {}
    for shot in (1, 5):
        group = sample_episodes(images, way=5, shot=shot, query=2, episodes=5000)
        logits = model.score(support[group.support], group.support_labels, query[group.query])
        right = logits.argmax(-1) == group.query_labels
        accuracies[f"{shot}-shot"] = round(100 * right.float().mean().item(), 2)
    return accuracies


def framing() -> dict[str, Any]:
    """Accuracy on ordinary photos, on off-centre ones, and on off-centre queries with ordinary examples."""
    sizes = {"cars": 18, "flowers": 7, "ucmerced": 30}
    splits = {name: load_dataset(name, "paper").val.first(count) for name, count in sizes.items()}
    jobs = [("frozen-dinov2", name, count) for name, count in sizes.items()] + [("frozen-swin", "cars", 8)]
    seen: dict[str, torch.Tensor] = {}
    rows = []
    for name, dataset, count in jobs:
        model, images = build(name), splits[dataset].first(count)
        backgrounds = splits["flowers" if dataset == "cars" else "cars"]
        ordinary = [images.read(index) for index in range(len(images))]
        composed = [off_centre(images, backgrounds, index) for index in range(len(images))]
        for way, show in WAYS.items():
            plain, edge = (
                vectors(model, [show(photo, model.backbone) for photo in photos], seen)
                for photos in (ordinary, composed)
            )
            row: dict[str, Any] = {"model": name, "images": repr(images), "way": way}
            cases = {"ordinary": (plain, plain), "off-centre": (edge, edge), "mixed": (plain, edge)}
            for case, (support, query) in cases.items():
                row[case] = by_shots(model, images, support, query)
            rows.append(row)
    model, images = build("frozen-dinov2"), load_dataset("ucmerced", "paper").val
    for way in ("crop", "half stretched, on grey"):  # the one place where the crop leads, so on every picture
        squares = [WAYS[way](images.read(index), model.backbone) for index in range(len(images))]
        plain = vectors(model, squares, seen)
        ordinary = by_shots(model, images, plain, plain)
        rows.append({"model": model.name, "images": repr(images), "way": way, "ordinary": ordinary})
    return {"episodes": 5000, "backbone passes": len(seen), "precision": "bfloat16", "rows": rows}


def calibration() -> list[dict[str, Any]]:
    splits = {name: load_dataset(name, "paper").val.first(count) for name, count in VAL_PER_CLASS.items()}
    records = []
    suited = {"frozen-dinov2": list(splits), "frozen-swin": list(splits), "frozen-aerial": ["ucmerced"]}
    for name, used in suited.items():
        model = build(name)
        # frozen-aerial never crops, so both framings show it the same pixels of a square.
        for framings in [["whole", "crop"]] if name == "frozen-aerial" else [["whole"], ["crop"]]:
            sets = [splits[dataset] for dataset in used]
            features = [framed_vectors(model, images, framings[0]) for images in sets]
            for model.refine in (0, REFINE):
                fitted = [
                    calibrate(
                        batch
                        for rows, images in zip(features, sets)
                        for batch in score_episodes(model, rows, images, 5, shot, 5, 1000, 0)
                    )
                    for shot in SHOTS
                ]
                records.append(
                    {
                        "model": name,
                        "identity": identity(model)._asdict(),
                        "framings": framings,
                        "images": [repr(images) for images in sets],
                        "episodes": 1000,
                        "precision": "bfloat16",
                        "shots": SHOTS,
                        "scales": [one.scale for one in fitted],
                        "floors": [one.floor for one in fitted],
                    }
                )
    return records


def leave_one_out() -> dict[str, Any]:
    """200 classes of 25 examples, or of 1 to 49. The encoding's time is scaled up from 16 pictures."""
    shots = {"equal": [25] * 200, "unequal": [*range(1, 50)] * 4 + [25] * 4}
    models = [build("frozen-dinov2"), build("frozen-dinov2", refine=REFINE), build("bifrn"), build("grcd")]
    rows = []
    for model in models:
        pictures = torch.rand(8, 3, model.backbone.size, model.backbone.size)
        shape, start = model.encode(pictures).shape[1:], time.process_time()
        for _ in range(2):
            model.encode(pictures)
        together = model.name == "frozen-dinov2" and model.transductive
        row = {"model": model.name, "transductive": together}
        row["encoding seconds"] = round((time.process_time() - start) * 5000 / 16)
        for kind, counts in shots.items():
            labels = torch.arange(200).repeat_interleave(torch.tensor(counts))
            scorer = Scorer(model, torch.randn(5000, *shape), labels, [""] * 200, together, tiered=False)
            start = time.process_time()
            tried = sum(tried for _, tried in held_out.leave_one_out(scorer, 10))
            row[kind] = {"seconds": round(time.process_time() - start, 1), "tried": tried}
        rows.append(row)
    return {"examples": 5000, "classes": 200, "threads": torch.get_num_threads(), "rows": rows}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    known = {f.__name__.replace("_", "-"): f for f in (aerial_choice, framing, calibration, leave_one_out)}
    if len(sys.argv) != 2 or sys.argv[1] not in known:
        sys.exit(__doc__)
    record = known[sys.argv[1]]()
    file = shipped("figures") / "records" / f"{sys.argv[1]}.json"
    write_json(CALIBRATIONS if sys.argv[1] == "calibration" else file, record)
    print(json.dumps(record, indent=1))
