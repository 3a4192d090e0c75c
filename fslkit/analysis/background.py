"""Both papers say that their models suppress the background. This measures it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NotRequired

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from pydantic import TypeAdapter
from torch import Tensor
from typing_extensions import TypedDict

from fslkit.analysis.gates import gate_product, gates_of, shuffled, with_gates
from fslkit.analysis.saliency import eigen_cam, grad_cam, grcd_maps
from fslkit.data.episodes import sample_episodes
from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import Pictures
from fslkit.devices import environment
from fslkit.evaluation import evaluate
from fslkit.models.base import FewShotModel
from fslkit.models.grcd.net import GRCDNet
from fslkit.models.registry import assemble
from fslkit.progress_bars import tqdm
from fslkit.records import Environment, check_format, checked, damaged, read_json
from fslkit.results import interval, paired
from fslkit.runs import Run

FORMAT = 1
KINDS = ("trained", "untrained", "uniform", "centre prior")


class Shuffling(TypedDict):
    """The 5-way 1-shot accuracy, and its paired change when the gates' positions are shuffled."""

    accuracy: float
    change: float
    ci95: float


class Shares(TypedDict):
    """One map of one run, as it is stored."""

    format: int
    model: str
    map: str
    dataset: str
    split: str
    profile: str
    partial: bool
    episodes: int
    fingerprint: str
    training: dict[str, Any]
    environment: Environment
    shares: dict[str, str]  # each of KINDS -> every episode's percentage, with spaces between
    shuffling: NotRequired[Shuffling]  # for gates


def object_share(maps: Tensor, masks: Tensor) -> Tensor:
    """Maps [B, h, w] and masks [B, H, W] -> the percentage of each map's mass that is on the object [B].

    A map that is zero all over points nowhere, and counts as uniform.
    """
    mass = F.interpolate(maps[:, None].double(), masks.shape[1:], mode="bilinear")[:, 0] + 1e-30
    return 100 * (mass * masks).sum((1, 2)) / mass.sum((1, 2))


def centre_prior(size: int) -> Tensor:
    """[size, size]: a Gaussian with a deviation of a quarter of the side. It never looks at the picture."""
    line = (-0.5 * (((torch.arange(size) + 0.5) / size - 0.5) / 0.25) ** 2).exp()
    return line[:, None] * line


def measure(model: FewShotModel, images: ImageSet, episodes: int) -> dict[str, np.ndarray]:
    """Each of the model's maps -> its object share, for the five queries of each 5-way 1-shot episode."""
    load, shares = Pictures(images, model.backbone), []
    group = sample_episodes(images, way=5, shot=1, query=1, episodes=episodes)
    for index in tqdm(range(episodes), f"maps of {model.name}", leave=False):
        episode = group[index]
        pictures, masks, labels = load(episode.query), load.masks(episode.query), episode.support_labels
        with torch.no_grad():
            support = model.encode(load(episode.support))
        maps = {
            "uniform": torch.ones_like(masks),
            "centre prior": centre_prior(masks.shape[-1]).expand_as(masks),
            "Eigen-CAM": eigen_cam(model, pictures),
            "Grad-CAM": grad_cam(model, pictures, support, labels, episode.query_labels),
        }
        if isinstance(model, GRCDNet) and gates_of(model) and model.pdm is not None:
            maps |= grcd_maps(model, pictures, support, labels)
        elif gates_of(model):
            maps["gates"] = gate_product(model, model.backbone(pictures))
        shares.append({name: object_share(values, masks) for name, values in maps.items()})
    return {name: torch.cat([one[name] for one in shares]).numpy() for name in shares[0]}


def background_records(run: Run, images: ImageSet, episodes: int) -> list[Shares]:
    """A record for each map of a run: its shares, those of the same model untrained, and the two priors'."""
    before = assemble(run.model.name, run.model.settings, None, run.config["seed"], pretrained=True)
    trained, untrained = (measure(model, images, episodes) for model in (run.model, before))
    priors = {name: trained.pop(name) for name in ("uniform", "centre prior")}
    records = [
        Shares(
            format=FORMAT,
            model=run.model.name,
            dataset=images.dataset,
            split=images.split,
            profile=images.profile.name,
            partial=images.partial,
            episodes=episodes,
            fingerprint=images.fingerprint,
            training=dict(run.summary()),
            environment=environment(),
            map=name,
            shares={
                kind: " ".join(f"{x:.2f}" for x in shares.reshape(-1, 5).mean(1))
                for kind, shares in {"trained": values, "untrained": untrained[name], **priors}.items()
            },
        )
        for name, values in trained.items()
    ]
    for record in records:
        if record["map"] == "gates":
            learned = evaluate(run.model, images)
            gap = paired(with_gates(run.model, images, shuffled), learned)
            record["shuffling"] = Shuffling(accuracy=learned.accuracy, change=gap.difference, ci95=gap.ci95)
    return records


def read_background(path: Path) -> list[Shares]:
    stored = read_json(path, "a record of `fslkit background`")
    for record in stored if isinstance(stored, list) else ():
        check_format(record, FORMAT, path)
    records = checked(TypeAdapter(list[Shares]), stored, path)
    if any(set(record["shares"]) != set(KINDS) for record in records):
        raise damaged(path, f"shares must have {', '.join(KINDS)}")
    return records


def share_table(records: Iterable[Shares]) -> pd.DataFrame:
    """Each map's mean shares in percent, and the trained one's paired differences from the other three."""
    rows = {}
    for record in records:
        shares = {kind: np.array(text.split(), dtype=float) for kind, text in record["shares"].items()}
        row: dict[str, Any] = {kind: values.mean() for kind, values in shares.items()}
        row["±"] = interval(shares["trained"])
        for kind in ("uniform", "centre prior", "untrained"):
            gap = shares["trained"] - shares[kind]
            row[f"minus {kind}"] = f"{gap.mean():+.1f} ± {interval(gap):.1f}"
        gates = record.get("shuffling")
        row["accuracy if shuffled"] = f"{gates['change']:+.1f} ± {gates['ci95']:.1f}" if gates else ""
        rows[f"{record['model']}: {record['map']}"] = row
    return pd.DataFrame.from_dict(rows, "index")
