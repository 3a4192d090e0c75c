"""GRCD-Net's Table 6: a model's size, and its work and time for an episode of 80 pictures."""

import time
from typing import NamedTuple

import pandas as pd
import torch

from fslkit.analysis import ledger
from fslkit.analysis.inspection import count_multiply_adds, count_parameters
from fslkit.analysis.papers.accuracy import our_cells, your_cells, your_models
from fslkit.analysis.papers.exhibits import Table
from fslkit.analysis.papers.names import title_of
from fslkit.analysis.papers.sources import Sources, unregistered
from fslkit.devices import environment, inference
from fslkit.errors import FslkitError
from fslkit.models.base import FewShotModel
from fslkit.models.registry import MODELS, build, rebuild
from fslkit.records import Facts

WAY, PICTURES = 5, 80  # one shot and 15 queries a class
EPISODES, SECONDS = 100, 5  # the paper times 100 episodes. A slow machine stops after this long.
COSTS = {"parameters_m": "Params (M)", "multiply_adds_g": "FLOPs (G)", "milliseconds": "Time (ms)"}


class Cost(NamedTuple):
    parameters: int
    multiply_adds: int
    episodes: int  # that were timed
    clock: float  # seconds an episode
    processor: float  # the same in processor time, summed over the threads


def measure(model: FewShotModel) -> Cost:
    """On the chosen device, from random pictures that are already there to the logits."""
    with inference(model) as device:
        pictures = torch.rand(PICTURES, 3, model.backbone.size, model.backbone.size, device=device)
        labels, names = torch.arange(WAY, device=device), [f"class {n}" for n in range(WAY)]

        def episode() -> None:
            model(pictures[:WAY], labels, pictures[WAY:], names).cpu()  # which waits for a GPU

        multiply_adds = count_multiply_adds(episode)  # this warms a CPU up
        if device.type != "cpu":
            episode()
        count, clock, processor = 0, time.perf_counter(), time.process_time()
        while count == 0 or (count < EPISODES and time.perf_counter() - clock < SECONDS):
            episode()
            count += 1
        clock, processor = time.perf_counter() - clock, time.process_time() - processor
    return Cost(count_parameters(model), multiply_adds, count, clock / count, processor / count)


def _cost_cells(table: Table, cost: Cost) -> list[str]:
    here, seconds = environment(), cost.clock
    note = (
        f"Measured on {here['hardware']}, with torch {here['torch']} in float32, "
        f"without reading the pictures. Episodes timed: {cost.episodes}."
    )
    if here["device"] == "cpu" and cost.processor < 0.9 * cost.clock:
        seconds = cost.processor
        note += f" The CPU was shared, so this is processor time. The clock gave {1e3 * cost.clock:.0f} ms."
    sizes = [f"{cost.parameters / 1e6:.2f}", f"{cost.multiply_adds / 1e9:.2f}"]
    return [*sizes, f"{1e3 * seconds:.1f} ({table.note(note)})"]


def _your_cost(table: Table, facts: Facts) -> list[str]:
    """The cost does not depend on the weights, so the record's settings are enough."""
    why = unregistered(facts["model"])
    if facts["model"] in MODELS or facts["model"].startswith("timm:"):
        try:
            return _cost_cells(table, measure(rebuild(facts["model"], facts["settings"])))
        except FslkitError as error:
            why = str(error)
    return [f"not measured ({table.note(why)})"] * len(COSTS)


def cost_table(sources: Sources) -> Table:
    published = ledger.published("cost").drop(columns=["paper", "table"]).set_index(["method", "backbone"])
    columns = [(dataset, 1) for dataset in published.columns if dataset not in COSTS]
    caption = (
        f"The cost of a {WAY}-way 1-shot episode of {PICTURES} pictures, and accuracy (%), as in GRCD-Net's "
        "Table 6. Our FLOPs are multiply-adds. Times from different hardware cannot be compared."
    )
    heads = [("", head) for head in ("Method", "Backbone", "Source", *COSTS.values())]
    table = Table(6, caption, heads=heads + [(title_of(dataset), "1-shot") for dataset, _ in columns])
    for method, backbone, *values in published.reset_index().itertuples(index=False):
        table.rows.append(
            [method, backbone, "published", *("-" if pd.isna(v) else f"{v:.2f}" for v in values)]
        )
    ours = _cost_cells(table, measure(build("grcd", pretrained=False)))
    table.rows.append(
        ["GRCD-Net", "Swin-T", "ours", *ours, *our_cells(table, sources, "grcd", "swin", columns)]
    )
    for model, results in your_models(sources, columns).items():
        cost = ours if model == ("GRCD-Net", "Swin-T") else _your_cost(table, results[0].facts)
        table.rows.append([*model, "yours", *cost, *your_cells(table, results, columns)])
    return table
