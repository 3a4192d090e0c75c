"""GRCD-Net's Fig. 11 for lesson 9: `python scripts/spaces.py` writes variant-spaces.json.

The models are those of Table 5 on Flowers, so they come from the cache if that grid has been run.
The pictures are lesson 9's: 30 of each of five validation classes.
"""

from dataclasses import replace

from fslkit import encode, load_dataset, sample_episodes, train
from fslkit.analysis.embeddings import project, quality
from fslkit.devices import environment
from fslkit.storage import shipped, write_json

RECIPE = {"episodes": 600, "val_every": 75, "copies": 2}

if __name__ == "__main__":
    data = load_dataset("flowers")
    five = [data.val.classes[n] for n in sample_episodes(data.val, 5, 1, 1)[0].classes]
    images = replace(data, splits={**data.splits, "val": five}).val.first(30)
    rows = []
    for variant in ("M1", "M2", "M3", "M4"):
        for seed in range(3):
            model = train("grcd", data, seed=seed, variant=variant, **RECIPE).model
            vectors = model.vector(encode(model, images))
            silhouette = quality(vectors, images.labels)["silhouette"]
            rows.append({"variant": variant, "seed": seed, "silhouette": round(silhouette, 3)})
            if seed == 0:
                rows[-1]["t-SNE"] = project(vectors, "tsne", neighbours=30).round(2).tolist()
    facts = {"names": list(images.names), "labels": images.labels.tolist(), "caption": images.caption}
    record = {"environment": environment(), "recipe": RECIPE, **facts, "rows": rows}
    write_json(shipped("figures") / "records" / "variant-spaces.json", record)
