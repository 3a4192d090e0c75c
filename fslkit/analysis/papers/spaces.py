"""GRCD-Net's feature spaces: its Fig. 9, 10 and 11. Lesson 9 says what such pictures can show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from fslkit.analysis.embeddings import project, quality
from fslkit.analysis.papers.exhibits import Drawing
from fslkit.analysis.papers.names import is_variant, name_of, title_of
from fslkit.analysis.papers.sources import Saved, Sources, effort, is_at_hand, opened
from fslkit.analysis.papers.subjects import describe, grcd_subjects
from fslkit.analysis.samples import look_alike_images
from fslkit.data.datasets import load_dataset
from fslkit.data.episodes import sample_episodes
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import environment, inference
from fslkit.features import BATCH, encode
from fslkit.models.base import FewShotModel
from fslkit.records import read_json
from fslkit.runs import load_run
from fslkit.storage import shipped
from fslkit.viz.spaces import scatter_grid, similarity_matrices

DATASETS = ("cub", "cars")
ROOMY = {"neighbours": 30, "min_dist": 1}  # with UMAP's defaults a class is so tight that its star hides it
VARIANTS = ("M1", "M2", "M3", "M4")  # the paper draws the last three, and lesson 9 all


def _vectors(model: FewShotModel, images: ImageSet, rows: torch.Tensor) -> torch.Tensor:
    read = Pictures(images, model.backbone)
    with inference(model) as device:
        return torch.cat(
            [model.vector(model.encode(read(few).to(device))).cpu() for few in rows.split(BATCH)]
        )


def _legend(names: Mapping[str, Sequence[str]], drawing: Drawing) -> Sequence[str]:
    """One dataset's class names. Several datasets share numbers, which a note explains."""
    first = next(iter(names.values()))
    if len(names) == 1:
        return first
    for dataset, own in names.items():
        drawing.note(f"Classes 1 to {len(own)} of {title_of(dataset)}: {', '.join(own)}.")
    return [f"class {number}" for number in range(1, len(first) + 1)]


def episode_figures(sources: Sources, seed: int = 0) -> tuple[Drawing, Drawing]:
    """Fig. 9 and 10, of one 5-way 1-shot episode of each dataset. The user's own methods get panels too."""
    umap = Drawing(9, "UMAP of a 5-way 1-shot episode's unit vectors, before IGR. Stars are the prototypes.")
    cosines = Drawing(
        10,
        "The cosine of every pair of pictures in Fig. 9's episode, in class order.",
        umap.notes,
        umap.missing,
    )
    subjects = grcd_subjects(sources, umap, DATASETS, "airfields")
    spaces, names = {}, {}
    for data, grcd in subjects:
        episode = sample_episodes(data.val, query=min(one.val.query for one, _ in subjects), seed=seed)[0]
        rows = torch.cat([episode.query, episode.support])
        labels = torch.cat([episode.query_labels, episode.support_labels])
        names[data.name] = [data.val.names[n] for n in episode.classes]
        spaces[f"GRCD-Net\n{title_of(data.name)}"] = _vectors(grcd, data.val, rows)
        for run in sources.own_methods(data.name):
            if (model := opened(run, umap)) is not None:
                describe(umap, data, run)
                spaces[f"{name_of(run.config)} ({run.name})\n{title_of(data.name)}"] = _vectors(
                    model, data.val, rows
                )
    if spaces:
        legend = _legend(names, umap)
        points = {title: project(vectors, "umap", seed, **ROOMY) for title, vectors in spaces.items()}
        umap.figure = scatter_grid(points, labels, legend, stars=len(legend))
        cosines.figure = similarity_matrices(spaces, labels, legend)
    return umap, cosines


def variant_spaces(runs: Mapping[str, Saved], images: ImageSet) -> dict[str, Any]:
    """Each variant's t-SNE and silhouette, in the form of figures/records/variant-spaces.json."""
    rows = []
    for variant, run in runs.items():
        model = load_run(run.folder).model
        vectors = model.vector(encode(model, images))
        silhouette = round(quality(vectors, images.labels)["silhouette"], 3)
        points = project(vectors, "tsne", neighbours=30).round(2).tolist()
        rows.append(
            {"variant": variant, "seed": run.config["seed"], "silhouette": silhouette, "t-SNE": points}
        )
    facts = {"names": list(images.names), "labels": images.labels.tolist(), "caption": images.caption}
    return {"environment": environment(), "recipe": run.config["recipe"], **facts, "rows": rows}


def _your_variants(sources: Sources, dataset: str) -> dict[str, Saved]:
    """The most variants that share a recipe and a seed, if there are two to compare."""
    runs = sorted(
        (run for run in sources.runs if run.yours and run.dataset == dataset), key=effort, reverse=True
    )
    studies = [
        {
            name: run
            for name in VARIANTS
            for run in runs
            if is_variant(run.config, "grcd", name)
            and (run.config["recipe"], run.config["seed"]) == (first.config["recipe"], first.config["seed"])
        }
        for first in runs
    ]
    return max((study for study in studies if len(study) > 1), key=len, default={})


def variants_figure(sources: Sources) -> Drawing:
    """Fig. 11. Only a user has the variants' weights, so without those it shows the kit's record of CUB."""
    drawing = Drawing(
        11, "t-SNE of five classes that look alike, as GRC (M2), PDM (M3) and IGR (M4) are added."
    )
    yours = dict.fromkeys(run.dataset for run in sources.runs if run.yours and is_at_hand(run.dataset))
    studies = {
        name: _your_variants(sources, name) for name in ([sources.named.name] if sources.named else yours)
    }
    images = {
        name: look_alike_images(sources.named or load_dataset(name, sources.profile))
        for name in studies
        if studies[name]
    }
    for name, own in images.items():  # every panel has as many points
        drawing.records[name] = variant_spaces(
            studies[name], own.first(min(i.smallest for i in images.values()))
        )
    kept = shipped("figures") / "records" / "variant-spaces.json"
    records, panels = drawing.records or {"cub": read_json(kept, "a record")}, {}
    for name, record in records.items():
        rows = [row for row in record["rows"] if "t-SNE" in row]
        for row in [row for row in rows if row["variant"] != "M1" or len(rows) < len(VARIANTS)]:
            title = f"{row['variant']} on {title_of(name)}\nsilhouette before t-SNE: {row['silhouette']:.2f}"
            panels[title] = np.array(row["t-SNE"])
        whose = "Your runs" if drawing.records else "The kit's record"
        budget = f"{record['recipe']['episodes']} episodes, seed {rows[0]['seed']}"
        drawing.note(f"Pictures: {record['caption']}. {whose}: {budget}.")
    legend = _legend({name: record["names"] for name, record in records.items()}, drawing)
    drawing.figure = scatter_grid(panels, record["labels"], legend)
    if lacking := [name for name in DATASETS if name not in records]:
        drawing.note(f"Not shown: the paper's {' and '.join(map(title_of, lacking))}.")
        drawing.missing += [sources.ablate("grcd", name, VARIANTS) for name in lacking]
    return drawing
