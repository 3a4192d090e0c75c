"""The measurements behind `classify`. `python scripts/own_images.py NAME` writes figures/records/NAME.json.

aerial-choice       which parts and views frozen-aerial joins, and how sharply it refines (validation classes)
calibration         each frozen model's confidence scale and floor (validation classes)
unequal-shots       recall with 1, 3 and 8 shots, and "none of these" (test classes)
unbalanced-queries  transductive refinement when the classes have unequal numbers of queries (test classes)
"""

import json
import sys
from itertools import combinations
from typing import Any

import numpy as np
import torch

from fslkit import build, encode, evaluate, load_dataset, sample_episodes
from fslkit.apply.classifier import REFINE
from fslkit.apply.shipped import calibration_for, shipped_calibration
from fslkit.calibration import calibrate
from fslkit.data.transforms import Pictures
from fslkit.evaluation import score_episodes
from fslkit.models.aerial import join
from fslkit.models.balance import balanced_score
from fslkit.results import interval
from fslkit.storage import shipped, write_json

VAL_PER_CLASS = {"ucmerced": 50, "flowers": 10}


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


def calibration() -> list[dict[str, Any]]:
    splits = {name: load_dataset(name, "paper").val.first(count) for name, count in VAL_PER_CLASS.items()}
    records = []
    suited = {"frozen-dinov2": list(splits), "frozen-swin": list(splits), "frozen-aerial": ["ucmerced"]}
    for name, used in suited.items():
        for model in (build(name), build(name, refine=REFINE)):
            features = {dataset: encode(model, splits[dataset]) for dataset in used}
            for shot in (1, 5):
                scores = [
                    b
                    for d in used
                    for b in score_episodes(model, features[d], splits[d], 5, shot, 5, 1000, 0)
                ]
                facts = {"model": name, "settings": model.settings, "shot": shot, "episodes": 1000}
                records.append(
                    facts | {"images": [repr(splits[d]) for d in used]} | calibrate(scores)._asdict()
                )
    return records


def unequal_shots() -> dict[str, Any]:
    """3-way tasks, and a fourth class with no support whose queries should be called unknown."""
    images, rows = load_dataset("ucmerced", "paper").test, []
    labels, truth = torch.tensor([0, 1, 1, 1] + [2] * 8), torch.arange(3)[:, None]
    for name in ("frozen-dinov2", "frozen-swin", "frozen-aerial"):
        model, measured = build(name), []
        features, floor = encode(model, images), calibration_for(shipped_calibration(model), 1).floor
        for episode in sample_episodes(images, way=4, shot=8, query=5, episodes=2000):
            support, query = features[episode.support[[0, 8, 9, 10, *range(16, 24)]]], features[episode.query]
            ours, plain = balanced_score(model, support, labels, query), model.score(support, labels, query)
            recalls = [
                (logits[:15].argmax(1).view(3, 5) == truth).float().mean(1) for logits in (ours, plain)
            ]
            far = (ours.amax(1) < floor).float()
            measured.append(100 * torch.cat([*recalls, far[:15].mean()[None], far[15:].mean()[None]]))
        columns = [figure(column) for column in torch.stack(measured).T.numpy()]
        recall = {
            "recall at 1, 3 and 8 shots": ", ".join(columns[:3]),
            "with plain prototypes": ", ".join(columns[3:6]),
        }
        rows.append(
            {
                "model": name,
                **recall,
                "known called unknown": columns[6],
                "unknown called unknown": columns[7],
            }
        )
    return {"images": repr(images), "episodes": 2000, "rows": rows}


def unbalanced_queries() -> dict[str, Any]:
    images, rows = load_dataset("ucmerced", "paper").test, []
    models = {"inductive": build("frozen-aerial"), "transductive": build("frozen-aerial", refine=REFINE)}
    features = encode(models["inductive"], images)
    for shot in (1, 5):
        group = sample_episodes(images, way=5, shot=shot, query=21, episodes=1000)
        for counts in ([5, 5, 5, 5, 5], [12, 6, 4, 2, 1], [21, 1, 1, 1, 1]):
            kept = [21 * n + i for n, count in enumerate(counts) for i in range(count)]
            support, query = features[group.support], features[group.query[:, kept]]
            row = {"shot": shot, "queries": "/".join(map(str, counts))}
            for name, model in models.items():
                right = (
                    model.score(support, group.support_labels, query).argmax(-1)
                    == group.query_labels[:, kept]
                )
                row[name] = figure(100 * right.float().mean(1).numpy())
            rows.append(row)
    return {"images": repr(images), "episodes": 1000, "rows": rows}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    known = {
        f.__name__.replace("_", "-"): f
        for f in (aerial_choice, calibration, unequal_shots, unbalanced_queries)
    }
    if len(sys.argv) != 2 or sys.argv[1] not in known:
        sys.exit(__doc__)
    record = known[sys.argv[1]]()
    write_json(shipped("figures") / "records" / f"{sys.argv[1]}.json", record)
    print(json.dumps(record, indent=1))
