"""A run is reused only while it is what the code would make, and a setting is never silently idle."""

import errno
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from fslkit import Classifier, FslkitError, build, load_dataset, load_run, storage, train
from fslkit.data import transforms
from fslkit.models.catalogue import MODELS, Entry
from fslkit.models.protonet import ProtoNet
from fslkit.recipes import Recipe
from fslkit.training import loop, trainer
from fslkit.training.feed import Episode
from fslkit.training.hardware import new_accelerator

METHOD = """
import torch
from torch import nn
from fslkit.models.base import FewShotModel, class_means, cosine
from fslkit.models.registry import MODELS, Entry

SHARPNESS = 10  # a constant

def centres(support, labels):
    return class_means(support, labels)

class Branch(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.drop = nn.Linear(256, 256), nn.Dropout(0.1)
        nn.init.zeros_(self.layer.weight), nn.init.zeros_(self.layer.bias)
    def forward(self, x):
        return x + self.drop(self.layer(x.tanh()))

class Mine(FewShotModel):
    def __init__(self, backbone):
        super().__init__(backbone)
        self.branch = Branch()
    def embed(self, maps):
        return self.branch(maps[-1].flatten(1))
    def score(self, support, labels, query):
        return SHARPNESS * cosine(query, centres(support, labels))
    def penalty(self, support, labels):
        return 0.01 * support.square().mean()

MODELS["mine"] = Entry(Mine, {"backbone": "conv4", "size": 32})
"""
EDITS = {
    "a constant": ("SHARPNESS = 10", "SHARPNESS = 10.1"),
    "a helper": ("return class_means(support, labels)", "return class_means(support**2, labels)"),
    "a branch that starts at zero": ("x.tanh()", "x.sigmoid()"),
    "the gradient alone": ("centres(support, labels))", "centres(support.detach(), labels))"),
    "training mode alone": ("Dropout(0.1)", "Dropout(0.2)"),
    "the start": ("nn.init.zeros_(self.layer.bias)", "nn.init.ones_(self.layer.bias)"),
    "the extra loss": ("0.01 *", "0.02 *"),
}


def define(source):
    """As a notebook's cell does: there is no file to read."""
    exec(source, {"__name__": "notebook"})


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_changes_the_computation_gives_another_run(toy, tmp_path, edit):
    define(METHOD)
    first, _ = train("mine", toy), train("mine", toy, out=tmp_path)
    assert EDITS[edit][0] in METHOD
    define(METHOD.replace(*EDITS[edit]))
    assert train("mine", toy).folder != first.folder
    with pytest.raises(FslkitError, match="no longer computes what it did"):
        train("mine", toy, out=tmp_path)


def test_a_comment_or_a_rename_or_an_undone_edit_trains_nothing(toy, monkeypatch):
    define(METHOD)
    first = train("mine", toy)
    define(METHOD.replace(*EDITS["a helper"]))
    train("mine", toy)
    monkeypatch.delattr(trainer, "fit")
    define(METHOD.replace("a constant", "the temperature").replace("centres", "prototypes"))
    assert train("mine", toy).folder == first.folder


def test_an_edit_to_the_augmentation_or_the_schedule_gives_another_run(toy, monkeypatch):
    folders = [train("protonet", toy, size=32).folder]
    monkeypatch.setattr(transforms, "_variations", lambda *_: [])
    folders.append(train("protonet", toy, size=32).folder)
    monkeypatch.setattr(Recipe, "rate", lambda recipe, step: 0.001)
    folders.append(train("protonet", toy, size=32).folder)
    assert len(set(folders)) == 3


def test_any_edit_to_the_loop_gives_another_run_but_a_comment_does_not(toy, tmp_path, monkeypatch):
    first, _ = train("protonet", toy, size=32), train("protonet", toy, size=32, out=tmp_path)
    monkeypatch.setattr(loop, "SOURCE", loop.SOURCE.replace("# usually one", "# as a rule, one\n"))
    assert train("protonet", toy, size=32).folder == first.folder
    monkeypatch.setattr(loop, "SOURCE", loop.SOURCE.replace("> progress.best", ">= progress.best"))
    assert train("protonet", toy, size=32).folder != first.folder
    with pytest.raises(FslkitError, match="no longer computes what it did"):
        train("protonet", toy, size=32, out=tmp_path)


DRAWS = {
    "NumPy's": "np.random.rand()",
    "Python's": "random.random()",
    "a generator that no seed reaches": "np.random.default_rng().random()",
}
MIXUP = """
    def loss(self, support, labels, query, truth, names=()):
        share = 1 - DRAW / 2
        return super().loss(support, labels, share * query + (1 - share) * query.flip(0), truth, names)
    def penalty"""


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("where", ["in score", "in a loss of its own"])
def test_a_method_with_its_own_randomness_is_reused_and_opened(toy, tmp_path, monkeypatch, draw, where):
    old, new = (
        ("SHARPNESS *", "(SHARPNESS + DRAW) *") if where == "in score" else ("\n    def penalty", MIXUP)
    )
    source = "import random, numpy as np" + METHOD.replace(old, new.replace("DRAW", DRAWS[draw]))
    define(source)
    first, own = train("mine", toy), train("mine", toy, out=tmp_path)
    assert (first.history[-1]["loss"] == own.history[-1]["loss"]) == ("default_rng" not in source)
    with monkeypatch.context() as patch:
        patch.delattr(trainer, "fit")
        assert train("mine", toy).folder == first.folder
        assert train("mine", toy, out=tmp_path).history == load_run(tmp_path).history == own.history
    if where != "in score" or "default_rng" not in source:
        define(source.replace(*EDITS["a helper"]))
        assert train("mine", toy).folder != first.folder


class FixedWays(ProtoNet):
    def __init__(self, backbone, ways=5):
        super().__init__(backbone)
        self.head = torch.nn.Linear(ways, ways)

    def score(self, support, labels, query):
        return self.head(super().score(support, labels, query))


@pytest.mark.parametrize("ways", [2, 5, 6])
def test_a_method_may_take_only_its_own_number_of_ways(tmp_path, ways):
    MODELS["fixed"] = Entry(FixedWays, {"backbone": "conv4", "size": 16})
    pictures, labels = torch.rand(40 * 7, 3, 16, 16), torch.arange(40).repeat(7)
    data, shape = load_dataset((pictures, labels)), {"way": ways, "val_way": ways, "query": 1, "episodes": 2}
    train("fixed", data, ways=ways, out=tmp_path / "run", **shape)
    run = load_run(tmp_path / "run")
    Classifier(run).fit(pictures[:ways], labels[:ways].tolist()).save(tmp_path / "saved")
    assert len(Classifier.load(tmp_path / "saved").predict(pictures[:3])) == 3 and run.calibrations


def test_the_base_s_loss_is_the_loop_s(toy):
    model = build("frn", size=32)
    episode = Episode(
        torch.rand(2, 3, 32, 32), torch.arange(2), torch.rand(2, 3, 32, 32), torch.arange(2), []
    )
    assert_close(model.loss(*episode), loop.EpisodeLoss(model)(episode), atol=0, rtol=0)


def test_a_run_does_not_open_with_an_edited_method(toy, tmp_path):
    define(METHOD)
    train("mine", toy, out=tmp_path)
    define(METHOD.replace(*EDITS["a helper"]))
    with pytest.raises(FslkitError, match="no longer the one that"):
        load_run(tmp_path)


def zero_the_middle(file):
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2] + bytes(20_000) + content[len(content) // 2 + 20_000 :])


def test_damaged_weights_are_named_or_in_the_cache_made_again(toy, tmp_path):
    cached, own = train("protonet", toy, size=32, seed=7), train("protonet", toy, size=32, out=tmp_path)
    for run in (cached, own):
        zero_the_middle(run.folder / "weights.safetensors")
    with pytest.raises(FslkitError, match="weights.safetensors is missing or damaged"):
        train("protonet", toy, size=32, out=tmp_path)
    assert_close(train("protonet", toy, size=32, seed=7).model.state_dict(), cached.model.state_dict())
    (cached.folder / "run.json").write_text("{")
    assert_close(train("protonet", toy, size=32, seed=7).model.state_dict(), cached.model.state_dict())


@pytest.mark.parametrize("damage", [zero_the_middle, lambda file: file.write_bytes(b"PK")])
def test_a_full_disk_gets_a_message_and_a_damaged_checkpoint_is_not_resumed(
    toy, tmp_path, monkeypatch, capsys, keep_last, damage
):
    settings, write, written = {"size": 32, "episodes": 4}, Path.write_bytes, []
    whole = train("protonet", toy, out=tmp_path / "whole", **settings)

    def filling(path, content):
        written.append(path)
        if len(written) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(FslkitError, match="no room to write.*repeat the command"):
        train("protonet", toy, out=tmp_path / "run", **settings)
    damage(tmp_path / "run" / "checkpoint.pt")
    again = train("protonet", toy, out=tmp_path / "run", **settings)
    assert "checkpoint.pt is damaged" in capsys.readouterr().out
    assert_close(again.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_only_the_scratch_folders_of_dead_processes_are_cleared(tmp_path):
    names = {
        "dead": f"{storage.HOST}-99999999-a",
        "alive": f"{storage.HOST}-{os.getpid()}-a",
        "old": "a",
        "new": "b",
    }
    for name in names.values():
        (tmp_path / f".unfinished-{name}").mkdir()
    os.utime(tmp_path / ".unfinished-a", (time.time() - 2 * 86400,) * 2)
    storage.write_json(tmp_path / "file.json", 1)
    assert [state for state, name in names.items() if (tmp_path / f".unfinished-{name}").exists()] == [
        "alive",
        "new",
    ]


@pytest.mark.parametrize(
    ("name", "changes", "advice"),
    [
        ("grcd", {"lr": 1e-3}, "Set warmup_lr"),
        ("grcd", {"augment": "none"}, "Set cache_maps=false"),
        ("grcd", {"chunk": 5}, "Set cache_maps=false"),
        ("grcd", {"warmup": 200}, "Set episodes"),
        ("grcd", {"variant": "M3", "inductive": True}, "Set variant=M4"),
        ("protonet", {"warmup_lr": 0.1}, "Set lr"),
        ("protonet", {"cache_maps": True}, "Set warmup"),
        ("protonet", {"chunk": 5}, "Lower query"),
        ("protonet", {"phases": 1, "decay": 0.5}, "Set phases"),
        ("rrnet", {"feam": False, "feam_width": 4}, "Set feam=true"),
    ],
)
def test_a_setting_that_can_have_no_effect_is_refused_with_the_one_that_would(
    toy, tiny_timm, name, changes, advice
):
    quick = replace(toy, profile=replace(toy.profile, name="quick"))
    with pytest.raises(FslkitError, match=f"{list(changes)[-1]} would have no effect.*{advice}"):
        train(name, quick, **changes, **(tiny_timm if name == "grcd" else {}))


class Inner(ProtoNet):
    def __init__(self, backbone, lr=0.4, **options):
        super().__init__(backbone, **options)
        self.lr = lr


def test_a_name_that_the_model_and_the_recipe_share_is_never_guessed(toy):
    MODELS["inner"] = Entry(Inner, {"backbone": "conv4", "size": 32})
    with pytest.raises(FslkitError, match="Set model.lr or recipe.lr"):
        train("inner", toy, lr=0.5)
    changes = [{}, {"model.lr": 0.5, "metric": "cosine"}, {"recipe.lr": 0.5}]
    runs = [train("inner", toy, **one) for one in changes]
    assert [(run.model.lr, run.config["recipe"]["lr"]) for run in runs] == [
        (0.4, 0.02),
        (0.5, 0.02),
        (0.4, 0.5),
    ]


def test_a_method_may_not_take_a_name_of_fslkit_s():
    class Seeded(ProtoNet):
        def __init__(self, backbone, seed=1):
            super().__init__(backbone)

    MODELS["seeded"] = Entry(Seeded, {"backbone": "conv4"})
    with pytest.raises(FslkitError, match="has a setting seed.*Rename it"):
        build("seeded")


def test_a_second_precision_in_one_process_gets_a_message(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    new_accelerator()
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    with pytest.raises(FslkitError, match="restart the kernel"):
        new_accelerator()
