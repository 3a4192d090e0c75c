"""GRCD-Net's Fig. 11 for lesson 9.

`python scripts/experiments/spaces.py [SEED...]` writes variant-spaces.json.

The models are those of Table 5 on CUB, so they come from the cache if that grid has been run.
The pictures are lesson 9's: 30 of each of five validation species that look alike.
"""

import sys
from dataclasses import replace

from fslkit import Lesson, build, encode, load_dataset, train
from fslkit.analysis.embeddings import look_alikes, project, quality
from fslkit.devices import environment
from fslkit.storage import shipped, write_json

RECIPE = {"episodes": 600, "cache_maps": True, "copies": 2, "val_every": 75, "val_per_class": 30}

if __name__ == "__main__":
    quick, data = load_dataset("cub"), load_dataset("cub", "paper")
    sample = Lesson.thinned(quick).val
    five = [sample.classes[n] for n in look_alikes(encode(build("frozen-swin"), sample), sample.labels, 5)]
    images = replace(quick, splits={**quick.splits, "val": five}).val.first(30)
    rows = []
    for variant in ("M1", "M2", "M3", "M4"):
        for seed in [int(seed) for seed in sys.argv[1:]] or range(3):
            model = train("grcd", data, seed=seed, variant=variant, **RECIPE).model
            vectors = model.vector(encode(model, images))
            silhouette = quality(vectors, images.labels)["silhouette"]
            rows.append({"variant": variant, "seed": seed, "silhouette": round(silhouette, 3)})
            if seed == 0:
                rows[-1]["t-SNE"] = project(vectors, "tsne", neighbours=30).round(2).tolist()
    facts = {"names": list(images.names), "labels": images.labels.tolist(), "caption": images.caption}
    record = {"environment": environment(), "recipe": RECIPE, **facts, "rows": rows}
    write_json(shipped("figures") / "records" / "variant-spaces.json", record)
