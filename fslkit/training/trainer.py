"""`train`: plan a run, find its folder, and run the loop unless the run has ended there already."""

from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers
from filelock import FileLock

from fslkit import older_formats, runs
from fslkit.data.datasets import Dataset
from fslkit.devices import keeping_freed_memory, seeded
from fslkit.errors import FslkitError, check_count, check_name, check_type, is_out_of_memory
from fslkit.features import NotFinite
from fslkit.storage import clear_unfinished
from fslkit.training import reuse
from fslkit.training.checkpoints import Checkpoints
from fslkit.training.feed import sample
from fslkit.training.hardware import can_chunk, encoding_in_chunks, new_accelerator
from fslkit.training.log import Log
from fslkit.training.loop import algorithm_3
from fslkit.training.plan import Plan, make_plan


def train(
    name: str,
    data: Dataset,
    *,
    seed: int = 0,
    out: str | Path | None = None,
    workers: int | None = None,
    force: bool = False,
    start_from: runs.Run | str | Path | None = None,
    log_with: str | None = None,
    **changes: Any,
) -> runs.Run:
    """Train a model at the dataset's profile. `changes` are model settings and recipe fields.

    A finished run is loaded, and an interrupted one goes on from its last validation.
    `workers` processes load the pictures. By default the spare cores do, and the result is the same.
    `force` replaces another run in `out`, which is otherwise refused.
    `start_from` is a run whose weights are the start. `log_with` names a tracker, such as "tensorboard".
    """
    check_type("data", data, Dataset, "a dataset from `fslkit.load_dataset`")
    check_count(0, 64, workers=workers or 0)
    _check_tracker(log_with)
    folder, earlier, defaults, run = Path(out).expanduser() if out else None, None, {}, None
    unless_forced = suppress(FslkitError) if force else nullcontext()
    with unless_forced:
        earlier = reuse.run_in(folder) if folder else None
    if earlier and earlier["config"]["model"] == name:  # a run of an earlier release goes on as it began
        data, defaults = runs.as_seen_by(earlier["config"], data), earlier["config"].get("inherited", {})
        if runs.is_of_another_release(earlier):
            defaults = defaults | older_formats.defaults_of_run(earlier["config"])
    plan, accelerator = make_plan(name, data, seed, defaults | changes, start_from), new_accelerator()
    if not defaults:
        plan.check_effect()
    config, marks = plan.config(accelerator.mixed_precision, accelerator.num_processes), reuse.marks_of(plan)
    if earlier and defaults:
        config["inherited"], config["fixed_view"] = defaults, earlier["config"].get("fixed_view", False)

    if folder is None:
        folder, run = reuse.cached_folder(plan, config, marks)
    else:
        with unless_forced:
            run = reuse.ended_run(folder, plan, config, marks)
    if run is None:
        with FileLock(folder / ".lock") if accelerator.is_main_process else nullcontext():
            accelerator.wait_for_everyone()
            try:  # another process may have trained it meanwhile
                run = reuse.ended_run(folder, plan, config, marks)
            except FslkitError:
                if not force:
                    raise
                reuse.clear_run(folder, plan)
            if run is None:
                accelerator = new_accelerator(log_with=log_with, project_dir=folder)
                run = fit(plan, Checkpoints(plan, config, marks, folder, accelerator), accelerator, workers)
            if not out:  # only a run in `out` can be given more episodes
                (folder / runs.CHECKPOINT).unlink(missing_ok=True)
    clear_unfinished(folder)
    _report(run, data.profile.name)
    return run


def fit(plan: Plan, checkpoints: Checkpoints, accelerator: Accelerator, workers: int | None) -> runs.Run:
    """The loop, from where the checkpoint stands."""
    model, recipe, progress = plan.model, plan.recipe, checkpoints.progress
    episodes = partial(sample, plan, accelerator, workers)
    try:
        # A notebook may have turned gradients off, and its random state is not ours to change.
        with (
            closing(Log(plan, checkpoints.folder, progress.done, accelerator)) as log,
            torch.enable_grad(),
            seeded(plan.seed),
            keeping_freed_memory() if plan.is_light else nullcontext(),
            encoding_in_chunks(model, recipe.chunk),
        ):
            for row in algorithm_3(model, recipe, episodes, plan.val, accelerator, progress):
                log.add(row)
                if "val_accuracy" in row:
                    checkpoints.save()
    except NotFinite:
        return checkpoints.finish("diverged")
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise FslkitError(_out_of_memory(plan)) from error
    return checkpoints.finish("finished")


def _check_tracker(name: str | None) -> None:
    """Accelerate would pass over one that is not installed, and say nothing."""
    if name:
        check_name("tracker", name, LOGGER_TYPE_TO_CLASS)
        if name not in map(str, get_available_trackers()):
            raise FslkitError(f"{name} is not installed. Install it with pip, or leave out --log-with.")


def _report(run: runs.Run, profile: str) -> None:
    name = run.config["model"]
    if run.outcome["status"] == "diverged":
        raise FslkitError(
            f"{name} diverged: its loss or its scores were not finite after episode "
            f"{runs.episodes_done(run.history)}. {run.folder} keeps the best weights so far. "
            "Lower `lr` or `warmup_lr`, or set `clip`."
        )
    before, *after = (row["val_accuracy"] for row in run.history)
    if max(after) <= before and profile != "smoke":
        kept = (
            "Trained weights are kept even so." if run.outcome["best_episode"] else "Those weights are kept."
        )
        print(
            f"Training did not help on the validation classes: untrained, {name} had {before:.1f} %. {kept}"
        )


def _out_of_memory(plan: Plan) -> str:
    recipe = plan.recipe
    images = recipe.way * (recipe.shot + recipe.query)
    if can_chunk(plan.model) and recipe.chunk != 1:
        change = f"chunk={max(1, min(recipe.chunk or images, images) // 2)}, which computes the same"
    else:
        change = f"query={max(1, recipe.query // 2)} or a lower way"
    return f"Out of memory in an episode of {images} images. Try --set {change}, with a new --out."
