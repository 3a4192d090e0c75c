import json
import shutil
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from accelerate import Accelerator
from torch.testing import assert_close

from fslkit import FslkitError, build, encode, evaluate, load_dataset, load_run, paired, train
from fslkit.calibration import calibrate
from fslkit.evaluation import score_episodes
from fslkit.recipes import default_recipe
from fslkit.training import feed, loop, plan, trainer

EPISODE = (torch.rand(2, 3, 64, 64), torch.arange(2), torch.rand(3, 3, 64, 64))


@pytest.fixture
def grcd(tiny_timm):
    return tiny_timm | {"dim": 16, "blocks": 1, "episodes": 6, "warmup": 3, "val_every": 2, "lr": 1e-3}


@pytest.fixture
def warm_up(grcd):
    return {name: value for name, value in grcd.items() if name != "lr"} | {"episodes": 3}


def same(a, b):
    return all(
        torch.equal(x, y) for x, y in zip(a.state_dict().values(), b.state_dict().values(), strict=True)
    )


@pytest.mark.slow
def test_training_beats_the_untrained_model():
    data = load_dataset("airfields", "quick")
    run = train("protonet", data, size=32, episodes=100, val_every=50)
    gain = paired(evaluate(run, data.test, shot=5), evaluate(build("protonet", size=32), data.test, shot=5))
    assert gain.clear and gain.difference > 5


@pytest.mark.slow
def test_the_backbone_moves_only_after_the_warm_up(toy, grcd, warm_up, keep_last):
    start = build("grcd", **{key: grcd[key] for key in ("backbone", "weights", "size", "dim", "blocks")})
    warm, tuned = train("grcd", toy, **warm_up).model, train("grcd", toy, **grcd).model
    assert same(warm.backbone, start.backbone) and not same(warm.grc, start.grc)
    assert not torch.equal(tuned.backbone.net.conv1[0].weight, start.backbone.net.conv1[0].weight)


def test_cached_maps_train_like_plain_images(toy, warm_up, keep_last):
    a, b = train("grcd", toy, **warm_up), train("grcd", toy, **warm_up, augment="none", cache_maps=False)
    assert [row["loss"] for row in a.history[1:]] == pytest.approx(
        [row["loss"] for row in b.history[1:]], abs=1e-3
    )


def test_rrnet_trains_its_feam_through_a_frozen_backbone(toy, tiny_timm, keep_last):
    run = train("rrnet", toy, **tiny_timm, episodes=2, warmup=2)
    assert run.model.feam.pointwise.weight.abs().max() > 0


@torch.no_grad()  # as a notebook may leave it
def test_gradients_are_clipped(toy, keep_last):
    run, start = (
        train("protonet", toy, size=32, episodes=1, lr=0.1, clip=0.01, weight_decay=0),
        build("protonet", size=32),
    )
    moved = torch.cat([(a - b).flatten() for a, b in zip(run.model.parameters(), start.parameters())]).norm()
    assert moved.item() == pytest.approx(0.1 * 1.9 * 0.01, rel=0.01)  # rate x Nesterov's first step x clip


@pytest.mark.parametrize("curve", [[0, 2, 3, 1], [3, 1, 2, 2], [2, 2, 1, 2], [0, 1, 2, 3]])
def test_the_best_weights_are_kept_and_the_start_competes(toy, curve, monkeypatch, capsys, tmp_path):
    real, seen = loop.score_episodes, []

    def noting(model, *arguments, **options):
        seen.append(deepcopy(model))
        return real(model, *arguments, **options)

    monkeypatch.setattr(loop, "score_episodes", noting)
    monkeypatch.setattr(loop, "accuracies_of", lambda _: np.full(2, float(curve[len(seen) - 1])))
    data = replace(toy, profile=replace(toy.profile, name="quick"))
    run = train(
        "protonet", data, size=32, shot=1, query=1, episodes=3, val_every=1, val_episodes=2, out=tmp_path
    )
    best = curve.index(max(curve))
    assert run.outcome["best_episode"] == best
    assert [same(run.model, model) for model in seen[:4]] == [step == best for step in range(4)]
    said = [capsys.readouterr().out, repr(run), repr(evaluate(run, toy.test))]
    assert ["untrained" in words for words in said] == [best == 0] * 3
    seen.clear()
    options = {"size": 32, "shot": 1, "query": 1, "episodes": 3, "val_every": 1, "val_episodes": 2}
    trained = train("protonet", data, keep="trained", out=tmp_path / "trained", **options)
    assert trained.outcome["best_episode"] == curve.index(max(curve[1:]), 1)


def test_each_shot_count_gets_its_own_calibration(toy):
    run = train("bifrn", toy, size=32)
    features = encode(run.model, toy.val)
    for shot in (1, 5):
        scores = score_episodes(run.model, features, toy.val, 5, shot, min(5, 7 - shot), 4, 0)
        assert run.calibrations[shot] == pytest.approx(calibrate(scores), rel=1e-3)
    assert (
        list(run.calibrations) == [1, 2, 3, 4, 5]
        and run.calibrations[5].floor < 2 * run.calibrations[1].floor
    )


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a script has to ask for workers")
@pytest.mark.slow
def test_spare_cores_feed_the_training_and_change_nothing(toy, tmp_path, keep_last, monkeypatch):
    loaders, real = [], feed.DataLoader
    monkeypatch.setattr(feed, "DataLoader", lambda *a, **k: loaders.append(k["num_workers"]) or real(*a, **k))
    monkeypatch.setattr(feed, "WORTH_WORKERS", 1)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    runs = []
    for spare in (0, 2):
        monkeypatch.setattr("os.sched_getaffinity", lambda _, n=spare: range(torch.get_num_threads() + n))
        runs.append(train("bifrn", toy, size=32, augment="crop", episodes=5, out=tmp_path / str(spare)))
    assert loaders == [2] and same(runs[0].model, runs[1].model)


@pytest.mark.slow
def test_a_saved_run_gives_the_logits_that_it_was_trained_to(toy, grcd, tmp_path, keep_last, monkeypatch):
    built, real = [], plan.assemble
    monkeypatch.setattr(plan, "assemble", lambda *a, **k: built.append(real(*a, **k)) or built[0])
    run = train("grcd", toy, out=tmp_path / "run", **grcd)
    moved = shutil.move(run.folder, tmp_path / "moved")
    assert torch.equal(load_run(moved).model(*EPISODE), built[0].eval()(*EPISODE))
    assert str(tmp_path.parent) not in (tmp_path / "moved" / "run.json").read_text()


@pytest.mark.parametrize(("name", "stop"), [("grcd", 3), ("grcd", 4), ("grcd", 6), ("bifrn", 4)])
@pytest.mark.slow
def test_an_interrupted_run_ends_as_an_unbroken_one(toy, grcd, tmp_path, keep_last, monkeypatch, name, stop):
    settings = grcd if name == "grcd" else {"size": 32, "episodes": 6, "val_every": 2}
    whole, calls, real = train(name, toy, out=tmp_path / "whole", **settings), [], Accelerator.backward

    def breaking(*arguments):
        calls.append(0)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Accelerator, "backward", breaking)
    with pytest.raises(KeyboardInterrupt):
        train(name, toy, out=tmp_path / "broken", **settings)
    assert "training unfinished" in repr(evaluate(load_run(tmp_path / "broken"), toy.test))
    resumed = train(name, toy, out=tmp_path / "broken", **settings)
    assert len(calls) <= 6 + 2
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    ours, theirs = (pd.read_csv(run.folder / "metrics.csv")[["episode", "loss"]] for run in (resumed, whole))
    assert ours.equals(theirs)


def test_a_finished_run_is_reused_and_another_is_never_overwritten(toy, tmp_path, monkeypatch):
    first = train("protonet", toy, size=32, out=tmp_path / "run")
    assert train("protonet", toy, size=32).folder != train("protonet", toy, size=32, seed=1).folder
    monkeypatch.delattr(trainer, "fit")
    assert same(train("protonet", toy, size=32, out=tmp_path / "run").model, first.model)
    with pytest.raises(FslkitError, match="differs in recipe"):
        train("protonet", toy, size=32, lr=0.5, out=tmp_path / "run")
    with pytest.raises(FslkitError, match="not a run"):
        train("protonet", toy, size=32, out=tmp_path)


@pytest.mark.parametrize("val_every", [9, 1], ids=["in the loss", "in validation"])
def test_a_run_that_diverges_ends_with_good_weights_and_says_so(toy, tmp_path, capsys, val_every):
    for _ in range(2):  # a repeat does not pass it off as finished
        with pytest.raises(FslkitError, match="diverged.*Lower `lr`"):
            train("protonet", toy, size=32, lr=1e30, episodes=9, val_every=val_every, out=tmp_path)
    run = load_run(tmp_path)
    assert run.outcome["status"] == "diverged" and same(run.model, build("protonet", size=32))
    assert all(
        "diverged" in words for words in (capsys.readouterr().out, repr(run), repr(evaluate(run, toy.test)))
    )


def test_damaged_and_newer_runs_are_named(toy, tmp_path):
    train("protonet", toy, size=32, out=tmp_path)
    (tmp_path / "weights.safetensors").unlink()
    with pytest.raises(FslkitError, match="weights.safetensors is missing"):
        load_run(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(FslkitError, match="newer fslkit"):
        load_run(tmp_path)


def test_a_run_is_not_tested_on_its_training_classes(toy):
    run = train("protonet", toy, size=32)
    assert evaluate(run, toy.train).facts["split"] == "train"
    with pytest.raises(FslkitError, match="trained on 5 of the test classes"):
        evaluate(run, replace(toy.train, split="test"))


def test_what_cannot_be_trained_is_refused(toy, tmp_path, make_folder):
    with pytest.raises(FslkitError, match="needs no training"):
        train("frozen-swin", toy)
    with pytest.raises(FslkitError, match=r"too few classes to train on \(3\).*frozen"):
        train("protonet", load_dataset(make_folder(tmp_path, "abc")))
    with pytest.raises(FslkitError, match="lr must be at least 0"):
        train("protonet", toy, lr=-1)


def test_the_splits_that_a_small_folder_lacks_name_the_cause(tmp_path, make_folder):
    data = load_dataset(make_folder(tmp_path, "abc"))
    with pytest.raises(FslkitError, match="no val classes.*frozen"):
        data.val.examples(5)
    with pytest.raises(FslkitError, match="no train classes.*frozen"):
        encode(build("protonet"), data.train)


@pytest.mark.parametrize(
    ("backbone", "way", "epochs", "rates"), [("conv4", 30, 800, 2), ("resnet12", 15, 1200, 3)]
)
def test_the_published_sgd_recipes(backbone, way, epochs, rates):
    recipe = default_recipe(backbone, load_dataset("airfields", "paper").train)
    epoch = 32 // way  # each of the 32 classes has one twenty among its 30 pictures
    assert (recipe.way, recipe.shot, recipe.query, recipe.test_episodes) == (way, 5, 15, 10_000)
    assert (recipe.optimizer, recipe.weight_decay) == ("sgd", 5e-4)
    assert (recipe.episodes, recipe.val_every) == (epochs * epoch, 20 * epoch)
    for phase in range(rates):
        ends = [recipe.rate(400 * epoch * phase), recipe.rate(400 * epoch * (phase + 1) - 1)]
        assert ends == pytest.approx([0.1 ** (phase + 1)] * 2)


@pytest.mark.parametrize("profile", ["quick", "paper"])
def test_the_sgd_recipes_fit_a_small_folder(profile, tmp_path, make_folder):
    data = load_dataset(make_folder(tmp_path, [f"c{n}" for n in range(15)], count=7), profile)
    recipe = train("protonet", data, size=32, episodes=1).config["recipe"]
    assert (recipe["way"], recipe["shot"], recipe["query"]) == (5, 5, 2)


def test_the_published_two_stage_recipe():
    recipe = default_recipe("swin", load_dataset("airfields", "paper").train)
    assert (recipe.optimizer, recipe.weight_decay, recipe.clip, recipe.cache_maps) == (
        "adamw",
        1e-2,
        1.0,
        False,
    )
    assert (recipe.rate(599), recipe.rate(600), recipe.augment) == (1e-4, 5e-6, "crop")
