"""What a long run needs: a log, a file of settings, another run's weights, more episodes, and own classes."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from accelerate.tracking import GeneralTracker
from torch.testing import assert_close

from fslkit import FslkitError, build, evaluate, load_dataset, load_run, train
from fslkit.analysis import ledger
from fslkit.recipes import Recipe
from fslkit.results import read_results
from fslkit.runs import as_seen_by
from fslkit.training import loop, trainer
from fslkit.training.feed import sample
from fslkit.training.hardware import new_accelerator
from fslkit.training.plan import make_plan

SMALL = {"size": 16, "val_every": 2}
CLASSES = [f"class{number:02}" for number in range(15)]
LISTS = {"train": CLASSES[:5], "val": CLASSES[5:10], "test": CLASSES[10:]}


def test_metrics_grow_with_each_step_and_the_log_has_plain_lines(toy, tmp_path, monkeypatch, capsys):
    lengths, rate = [], Recipe.rate

    def noting(recipe, step):
        lengths.extend(len(pd.read_csv(file)) for file in tmp_path.glob("metrics.csv"))
        return rate(recipe, step)

    monkeypatch.setattr(Recipe, "rate", noting)
    run = train("protonet", toy, out=tmp_path, episodes=4, **SMALL)
    table, log = pd.read_csv(tmp_path / "metrics.csv"), capsys.readouterr().err
    assert sorted(set(lengths)) == [1, 2, 3, 4] and table.episode.tolist() == [0, 1, 2, 3, 4]
    assert table.lr[1:].tolist() == [0.02, 0.02, 0.002, 0.002]
    assert table.val_accuracy.dropna().tolist() == [row["val_accuracy"] for row in run.history]
    assert table.loss[3:].mean() == pytest.approx(run.history[-1]["loss"], abs=1e-4)
    assert f"episode 4 of 4, loss {run.history[-1]['loss']:.3f}"[:-1] in log and "00:00 left" in log
    assert "\r" not in log


def test_rows_wait_while_a_spreadsheet_holds_the_file(toy, tmp_path, monkeypatch):
    real, tries = Path.open, []

    def held(path, mode="r", *rest, **options):
        if mode == "a" and (tries.append(0) or len(tries) in (2, 3)):
            raise PermissionError
        return real(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", held)
    train("protonet", toy, out=tmp_path, episodes=4, **SMALL)
    assert pd.read_csv(tmp_path / "metrics.csv").episode.tolist() == [0, 1, 2, 3, 4]


def test_a_tracker_gets_every_step_and_a_missing_one_is_refused(toy, tmp_path, monkeypatch):
    with pytest.raises(FslkitError, match="Unknown tracker"):
        train("protonet", toy, log_with="tensorbored")
    monkeypatch.setattr(trainer, "get_available_trackers", list)
    with pytest.raises(FslkitError, match="tensorboard is not installed"):
        train("protonet", toy, log_with="tensorboard")

    class Noting(GeneralTracker):
        name, requires_logging_directory, tracker, rows = "noting", False, None, []

        def log(self, values, step=None):
            self.rows.append((step, set(values)))

    monkeypatch.setattr(trainer, "_check_tracker", lambda _: None)
    train("protonet", toy, out=tmp_path, log_with=Noting(), episodes=2, **SMALL)
    assert [(step, "loss" in names, "val_accuracy" in names) for step, names in Noting.rows] == [
        (0, False, True),
        (1, True, False),
        (2, True, True),
    ]


def test_more_episodes_give_the_run_that_had_them_from_the_start(toy, tmp_path, keep_last):
    settings = SMALL | {"decay_every": 3}
    whole = train("bifrn", toy, out=tmp_path / "whole", episodes=6, **settings)
    train("bifrn", toy, out=tmp_path / "run", episodes=4, **settings)
    longer = train("bifrn", toy, out=tmp_path / "run", episodes=6, **settings)
    assert_close(longer.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert "--set episodes=6" in ledger.command(evaluate(load_run(tmp_path / "run"), toy.test))
    assert pd.read_csv(tmp_path / "run" / "metrics.csv").episode.tolist() == list(range(7))
    with pytest.raises(FslkitError, match="differs in recipe"):
        train("bifrn", toy, out=tmp_path / "run", episodes=4, **settings)


@pytest.mark.parametrize("cause", ["other rates", "no checkpoint"])
def test_a_run_that_is_not_what_its_recipe_gives_has_no_command(toy, tmp_path, keep_last, cause):
    settings = SMALL | ({"phases": 1} if cause == "no checkpoint" else {})
    first = train("protonet", toy, out=tmp_path, episodes=2, **settings)
    if cause == "no checkpoint":
        (tmp_path / "checkpoint.pt").unlink()
    longer = train("protonet", toy, out=tmp_path, episodes=4, **settings)
    assert longer.history[:2] == first.history and longer.outcome["best_episode"] == 4
    assert ledger.command(evaluate(longer, toy.test)) == ""


def test_a_run_that_was_all_warm_up_can_go_on_to_its_second_stage(toy, tmp_path):
    settings = SMALL | {"warmup": 2, "out": tmp_path}
    first = train("protonet", toy, episodes=2, **settings)
    assert train("protonet", toy, episodes=4, **settings).history[:2] == first.history


def test_a_run_of_format_1_keeps_its_defaults_and_its_view_when_it_goes_on(toy, tmp_path):
    settings = SMALL | {"out": tmp_path, "episodes": 2}
    train("protonet", as_seen_by({"fixed_view": True}, toy), keep="trained", **settings)
    info, checkpoint = json.loads((tmp_path / "run.json").read_text()), tmp_path / "checkpoint.pt"
    info["format"], info["outcome"]["calibration"] = 1, None
    del info["loop"], info["probe"], info["config"]["changes"]["keep"]
    (tmp_path / "run.json").write_text(json.dumps(info))
    torch.save(torch.load(checkpoint) | {"calibration": None}, checkpoint)
    for _ in range(2):
        run = train("protonet", toy, **settings | {"episodes": 4})
    assert (run.format, run.config["recipe"]["keep"], len(run.history)) == (3, "trained", 3)
    assert evaluate(load_run(tmp_path), toy.test).facts["framing"] == "crop"


def test_a_fine_tuned_module_is_still_pretrained_in_the_next_run(toy, keep_last):
    first = train("protonet", toy, backbone=torch.nn.Conv2d(3, 4, 3).requires_grad_(False), size=16)
    assert not first.model.backbone.frozen
    assert make_plan("protonet", toy, 0, {}, first).recipe.optimizer == "adamw"


def test_a_step_of_several_episodes_follows_their_mean_gradient(toy, keep_last):
    settings = {"size": 16, "episodes": 1, "per_step": 3, "weight_decay": 0, "lr": 0.1}
    plan = make_plan("protonet", toy, 0, settings)
    episodes = list(sample(plan, new_accelerator(), 0, range(1), frozen=False))
    assert len({episode.query.sum().item() for episode in episodes}) == 3
    (sum(loop.EpisodeLoss(plan.model.train())(episode)[0] for episode in episodes) / 3).backward()
    expected = [one - 0.1 * 1.9 * one.grad for one in plan.model.parameters()]  # Nesterov's first step
    assert_close(list(train("protonet", toy, **settings).model.parameters()), expected, atol=1e-5, rtol=1e-3)


def test_a_run_starts_from_another_s_weights_and_remembers_its_classes(toy, toy_folder, keep_last):
    first = train("protonet", toy, metric="cosine", **SMALL)
    same, other = (make_plan(name, toy, 1, {}, first.folder).model for name in ("protonet", "frn"))
    assert_close(same.state_dict(), first.model.state_dict(), atol=0, rtol=0)
    assert_close(other.backbone.state_dict(), first.model.backbone.state_dict(), atol=0, rtol=0)
    assert (same.metric, other.backbone.size) == ("cosine", 16)
    assert not torch.equal(same.scale, build("protonet").scale)

    swapped = {"train": toy.test.classes, "val": toy.val.classes, "test": toy.train.classes}
    data = load_dataset(toy_folder, "smoke", split=swapped)
    second = train("frn", data, start_from=first)
    assert second.folder != train("frn", data, size=16).folder
    assert "started from protonet" in repr(evaluate(second, data.val))
    with pytest.raises(FslkitError, match="trained on 5 of the test classes"):
        evaluate(load_run(second.folder), data.test)
    with pytest.raises(FslkitError, match="has no blocks.*start from another run"):
        train("frn", toy, start_from=first, backbone="resnet12")


def test_force_never_replaces_the_run_that_is_started_from(toy, tmp_path):
    first = train("protonet", toy, out=tmp_path, **SMALL)
    with pytest.raises(FslkitError, match="is an input of this job"):
        train("protonet", toy, out=tmp_path, start_from=tmp_path, force=True)
    assert load_run(tmp_path).history == first.history


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_command_takes_settings_and_classes_from_files(fslkit, toy_folder, tmp_path, encoding):
    config, lists, run = tmp_path / "my.toml", tmp_path / "lists.json", tmp_path / "run"
    config.write_text('# é\nsize = 16\nlr = 0.5\n[model]\nmetric = "cosine"\n', encoding, newline="\r\n")
    lists.write_text(json.dumps(LISTS | {"test": [name.upper() for name in LISTS["test"]]}), encoding)
    data = ["--dataset", toy_folder, "--profile", "smoke", "--split", lists]
    fslkit("train", "protonet", *data, "--config", config, "--set", "lr=0.01", "--out", run)
    stored = load_run(run).config
    assert (stored["settings"]["metric"], stored["recipe"]["lr"]) == ("cosine", 0.01)
    assert (stored["train"]["classes"], stored["val"]["classes"]) == (LISTS["train"], LISTS["val"])

    files = ["--json", tmp_path / "r.json", "--table", tmp_path / "t.md", "--way", 3, "--way", 5]
    fslkit("evaluate", run, "protonet-untrained", *data, "--split", "val", *files)
    results, table = read_results(tmp_path / "r.json"), (tmp_path / "t.md").read_text(encoding="utf-8")
    assert (results[0].facts["own_split"], results[0].facts["split"]) == (LISTS, "val")
    assert "3-way 5-shot" in table and all(f"{one.accuracy:.2f} ± {one.ci95:.2f}" in table for one in results)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (LISTS | {"val": CLASSES[4:10]}, "'class04' in train and again in val"),
        (LISTS | {"test": ["cat"]}, "'cat', which is not one of"),
        ({"train": [], "valid": [], "test": CLASSES}, "under 'val'"),
    ],
)
def test_lists_that_cannot_be_a_split_are_refused(toy_folder, lists, message):
    with pytest.raises(FslkitError, match=message):
        load_dataset(toy_folder, split=lists)


@pytest.mark.parametrize(("text", "message"), [("seed = 1", "not a setting"), ("lr: 1", "as TOML")])
def test_a_mistake_in_a_config_file_is_named(fslkit, tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    assert message in fslkit("train", "protonet", "--config", tmp_path / "my.toml", fails=True)
