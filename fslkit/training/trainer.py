"""`train`: plan a run, run Algorithm 3 with validations between, and open the result."""

import math
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import send_to_device
from filelock import FileLock
from torch import Tensor

from fslkit import __version__, runs
from fslkit.bars import tqdm
from fslkit.data.datasets import Dataset
from fslkit.data.feed import Episode, EpisodeFeed, derived_seed
from fslkit.data.on_device import DevicePictures, fits_on_device
from fslkit.data.transforms import Pictures
from fslkit.errors import FslkitError, check_count, check_type, is_out_of_memory
from fslkit.features import NotFinite, augmented_maps, backbone_maps
from fslkit.probes import training_probe
from fslkit.storage import clear_unfinished
from fslkit.training.algorithm import Step, algorithm_3
from fslkit.training.engine import Engine
from fslkit.training.plan import (
    Plan,
    clear_run,
    default_folder,
    existing_run,
    former_defaults,
    holds_other,
    is_over,
    make_plan,
    own_module,
)
from fslkit.training.progress import Progress

WORTH_WORKERS = 2000  # a stage with fewer pictures is over before workers would have paid for their start


def train(
    name: str,
    data: Dataset,
    *,
    seed: int = 0,
    out: str | Path | None = None,
    workers: int | None = None,
    force: bool = False,
    **changes: Any,
) -> runs.Run:
    """Train a model at the dataset's profile. `changes` are model settings and recipe fields.

    A finished run is loaded, and an interrupted one goes on from its last validation.
    `workers` processes load the pictures. By default the spare cores do, and the result is the same.
    `force` replaces another run in `out`, which is otherwise refused.
    """
    check_type("data", data, Dataset, "a dataset from `fslkit.load_dataset`")
    check_count(0, 64, workers=workers or 0)
    earlier = None
    with suppress(FslkitError) if force else nullcontext():
        earlier = existing_run(Path(out).expanduser()) if out else None
    if earlier and (earlier["format"] == 1 or earlier["outcome"]["environment"]["fslkit"] != __version__):
        data = runs.as_format_1_saw(data) if earlier["format"] == 1 else data
        changes = former_defaults(earlier["config"], name) | changes
        plan, engine = make_plan(name, data, seed, changes), Engine()
    else:
        plan, engine = make_plan(name, data, seed, changes), Engine()
        plan.check_effect()
    config = plan.config(engine.precision, engine.accelerator.num_processes)
    probe = training_probe(plan.model, plan.recipe, data.train)
    folder = Path(out).expanduser() if out else default_folder(config, probe)
    afresh = force and holds_other(folder, config, probe)
    if afresh or not is_over(folder, config, probe):
        with FileLock(folder / ".lock") if engine.is_main else nullcontext():
            engine.accelerator.wait_for_everyone()
            if afresh:
                clear_run(folder, plan.model.settings["weights"])
                engine.accelerator.wait_for_everyone()
            if afresh or not is_over(folder, config, probe):  # another notebook may have trained it meanwhile
                fit(plan, Progress(plan, config, probe, folder, engine), engine, workers)
    clear_unfinished(folder)
    try:
        run = runs.load_run(folder, own_module(name, changes))
    except runs.DamagedRun:
        if (out and not force) or engine.accelerator.num_processes > 1:
            raise
        print(f"The stored run of {name} is damaged, so it is trained again.")
        plan = make_plan(name, data, seed, changes)
        with FileLock(folder / ".lock"):
            fit(plan, Progress(plan, config, probe, folder, engine), engine, workers)
        run = runs.load_run(folder, own_module(name, changes))
    if run.outcome["status"] == "diverged":
        raise FslkitError(_diverged(f"{name} diverged", folder))
    before, *after = (row["val_accuracy"] for row in run.history)
    if max(after) <= before and data.profile.name != "smoke":
        kept = (
            "Those weights are kept."
            if run.outcome["best_episode"] == 0
            else "Trained weights are kept even so."
        )
        print(
            f"Training did not help on the validation classes: untrained, {name} had {before:.1f} %. {kept}"
        )
    return run


def fit(plan: Plan, progress: Progress, engine: Engine, workers: int | None) -> None:
    """Algorithm 3, from where `progress` stands."""
    model, recipe = plan.model, plan.recipe
    model.chunk = recipe.chunk
    quiet = {} if engine.is_main else {"disable": True}
    bar = tqdm(
        desc=f"training {model.name}", total=recipe.episodes, initial=progress.done, leave=False, **quiet
    )
    try:
        # A notebook may have turned gradients off, and its random state is not ours to change.
        with (
            bar,
            torch.enable_grad(),
            torch.random.fork_rng(devices=[]),
            engine.reusing_memory(plan.is_light),
        ):
            if not progress.state["history"]:
                progress.validate([])  # the start competes with the trained weights
            recent: list[Step] = []
            for step in algorithm_3(
                model, recipe, partial(feed, plan, engine, workers), engine, progress.done
            ):
                if not math.isfinite(step.loss):
                    raise NotFinite
                recent.append(step)
                bar.update()
                if progress.is_due(step.done):
                    bar.set_postfix(val=f"{progress.validate(recent):.1f}%")
                    recent = []
    except NotFinite as error:
        progress.finish("diverged")
        cause = f"The loss or the scores are not finite after episode {progress.done}"
        raise FslkitError(_diverged(cause, progress.folder)) from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise FslkitError(_out_of_memory(plan)) from error
    progress.finish("finished")


def feed(plan: Plan, engine: Engine, workers: int | None, steps: range, frozen: bool) -> Iterator[Episode]:
    """This process's episode for each step, on the device."""
    model, recipe, images, accelerator = plan.model, plan.recipe, plan.data.train, engine.accelerator
    shape, start_method = (recipe.way, recipe.shot, recipe.query, plan.seed, recipe.most_shot), None
    if frozen and recipe.cache_maps and model.takes_maps:
        copies = [augmented_maps(model.backbone, images, recipe.augment, n) for n in range(recipe.copies)]
        load = partial(_any_copy, [backbone_maps(model.backbone, images), *copies])
        source, workers = EpisodeFeed(images, load, *shape), 0
    elif accelerator.device.type == "cuda" and fits_on_device(images, model.backbone, recipe.augment):
        pictures = DevicePictures(images, model.backbone, recipe.augment, accelerator.device)
        source, workers = EpisodeFeed(images, pictures, *shape), 0
    else:
        source = EpisodeFeed(images, Pictures(images, model.backbone, recipe.augment, keep=True), *shape)
    if workers is None:
        # Only Linux can fork safely. Elsewhere a worker runs the user's script again, unless it is ours.
        ours = Path(sys.argv[0]).stem == "fslkit" or Path(sys.argv[0]).parent.name == "fslkit"
        many = len(steps) * recipe.way * (recipe.shot + recipe.query) >= WORTH_WORKERS
        workers = engine.spare_cores() if many and (sys.platform == "linux" or ours) else 0
        start_method = "fork" if sys.platform == "linux" else None
    mine = [step * accelerator.num_processes + accelerator.process_index for step in steps]
    for step, episode in zip(steps, source.episodes(mine, workers, start_method)):
        torch.manual_seed(derived_seed(plan.seed, step, 1 + accelerator.process_index))  # for dropout
        yield send_to_device(episode, accelerator.device)


def _any_copy(copies: list[list[Tensor]], rows: Tensor) -> list[Tensor]:
    """Each stage's stored maps of these images, each image from a copy that is drawn at random."""
    drawn = list(zip(torch.randint(len(copies), rows.shape).tolist(), rows.tolist()))
    if not drawn:  # an episode with no shots
        return [stage[rows] for stage in copies[0]]
    return [torch.stack([copies[copy][stage][row] for copy, row in drawn]) for stage in range(len(copies[0]))]


def _diverged(cause: str, folder: Path) -> str:
    return f"{cause}. {folder} keeps the best weights so far. Lower `lr` or `warmup_lr`, or set `clip`."


def _out_of_memory(plan: Plan) -> str:
    recipe = plan.recipe
    images = recipe.way * (recipe.shot + recipe.query)
    if plan.model.chunkable and recipe.chunk != 1:
        change = f"chunk={max(1, min(recipe.chunk or images, images) // 2)}, which computes the same"
    else:
        change = f"query={max(1, recipe.query // 2)} or a lower way"
    return f"Out of memory in an episode of {images} images. Try --set {change}, with a new --out."
