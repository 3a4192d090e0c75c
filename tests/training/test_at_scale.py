"""Several processes, little memory, and being killed."""

import json
import subprocess
import sys
import textwrap

import pytest
import timm
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from fslkit import FslkitError, build, train
from fslkit.training.hardware import encoding_in_chunks

VIT = {"backbone": "timm:test_vit", "size": 32, "dim": 16, "blocks": 1}
LABELS = torch.arange(4).repeat(3)


@pytest.fixture
def script(toy_folder, tiny_timm, tmp_path):
    """Writes a program that trains a small GRCD-Net through both stages, after running `patch`."""

    def write(patch, **changes):
        settings = tiny_timm | {
            "dim": 16,
            "blocks": 1,
            "episodes": 6,
            "warmup": 3,
            "val_every": 2,
            "lr": 1e-3,
        }
        settings |= changes
        program = f"""
import os, sys, torch, fslkit
from fslkit.training import checkpoints, loop, trainer
{textwrap.dedent(patch)}
fslkit.train("grcd", fslkit.load_dataset({str(toy_folder)!r}, "smoke"), out=sys.argv[1], **{settings!r})
"""
        (tmp_path / "program.py").write_text(program)
        return tmp_path / "program.py"

    return write


@pytest.mark.slow
def test_two_processes_draw_different_episodes_and_end_with_the_same_weights(script, tmp_path):
    program = script(f"""
        fit, forward, seen = trainer.fit, loop.EpisodeLoss.forward, []
        loop.EpisodeLoss.forward = lambda self, episode: seen.append(episode.query) or forward(self, episode)
        def noting(plan, checkpoints, *rest):
            seen.clear()  # of the probe
            start = {{name: value.clone() for name, value in plan.model.named_parameters()}}
            run = fit(plan, checkpoints, *rest)
            sums = [(x if torch.is_tensor(x) else x[0]).sum().item() for x in seen]
            end = checkpoints.progress.weights
            torch.save((sums, start, end), {str(tmp_path)!r} + "/rank" + os.environ["RANK"])
            return run
        trainer.fit = noting
    """)
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run([sys.executable, *launch, program, tmp_path / "run"], check=True, timeout=300)
    (seen0, start, end0), (seen1, _, end1) = (torch.load(tmp_path / f"rank{rank}") for rank in (0, 1))
    assert len(set(seen0 + seen1)) == 12
    assert_close(*({name: end[name] for name in start} for end in (end0, end1)), atol=0, rtol=0)
    assert all(not torch.equal(start[name], end0[name]) for name in ("theta", "backbone.net.conv1.0.weight"))
    assert json.loads((tmp_path / "run" / "run.json").read_text())["config"]["processes"] == 2


@pytest.mark.slow
def test_a_kill_in_the_middle_of_a_save_loses_only_the_work_since_the_last(script, tmp_path):
    program = script("""
        import contextlib
        atomic = checkpoints.atomic
        @contextlib.contextmanager
        def dying(target):
            with atomic(target) as file:
                yield file
                state = torch.load(file)
                print(state["history"][-1]["episode"], flush=True)
                if state["history"][-1]["episode"] == 6:
                    if len(sys.argv) > 2:
                        file.write_bytes(b"half a checkpoint")
                        os._exit(9)
                    torch.save(state["weights"], sys.argv[1] + ".last")
        checkpoints.atomic = dying
    """)

    def saves(*arguments):
        return subprocess.run(
            [sys.executable, program, *arguments], capture_output=True, text=True
        ).stdout.splitlines()[1:]  # the first says what the folder holds

    assert saves(tmp_path / "whole") == saves(tmp_path / "killed", "die") == ["0", "2", "3", "4", "6"]
    assert list((tmp_path / "killed").glob(".unfinished-*"))
    assert saves(tmp_path / "killed") == ["4", "6"]
    assert not list((tmp_path / "killed").glob(".unfinished-*"))
    for read, file in [(torch.load, "{}.last"), (load_file, "{}/weights.safetensors")]:
        assert_close(*(read(tmp_path / file.format(run)) for run in ("whole", "killed")), atol=0, rtol=0)


def gradients_and_bytes_kept(model, chunk):
    torch.manual_seed(0)
    kept = []
    support, query = torch.rand(2, 12, 3, 32, 32)
    noting = torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.nbytes) or x, lambda x: x)
    with encoding_in_chunks(model, chunk), noting:
        loss = F.cross_entropy(model.train()(support, LABELS, query), LABELS)
    return torch.autograd.grad(loss, list(model.parameters())), sum(kept)


def test_chunks_give_the_same_gradients_and_keep_far_less():
    model = build("grcd", pretrained=False, **VIT)
    model.backbone.freeze(False)
    (whole, much), (chunked, little) = (gradients_and_bytes_kept(model, chunk) for chunk in (0, 5))
    assert_close(chunked, whole, atol=1e-5, rtol=1e-3)
    assert little < much / 4


def test_a_chunk_is_encoded_again_with_the_same_dropped_paths(monkeypatch):
    """`checkpoint` is told not to replay the random state, which it cannot do on MPS."""
    model = build("protonet", pretrained=False, backbone="timm:test_vit", size=32)
    model.backbone.freeze(False)
    model.backbone.net.pos_drop.p = 0.5
    recomputed = gradients_and_bytes_kept(model, 5)[0]
    monkeypatch.setattr("fslkit.training.hardware.checkpoint", lambda work, *inputs, **options: work(*inputs))
    assert_close(recomputed, gradients_and_bytes_kept(model, 5)[0])


def test_a_batch_norm_is_never_chunked():
    model = build("bifrn", size=32)
    assert_close(*(gradients_and_bytes_kept(model, chunk)[0] for chunk in (0, 5)), atol=0, rtol=0)


@pytest.mark.parametrize(("name", "setting"), [("grcd", "chunk=5"), ("protonet", "query=1")])
def test_out_of_memory_names_the_setting(toy, tiny_timm, tmp_path, monkeypatch, name, setting):
    def too_much(*arguments):
        if name == "grcd":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return torch.empty(2**60, dtype=torch.uint8)

    monkeypatch.setattr(Accelerator, "backward", too_much)
    with pytest.raises(FslkitError, match=f"Out of memory in an episode of 10 images. Try --set {setting}"):
        train(name, toy, out=tmp_path, **(tiny_timm if name == "grcd" else {"size": 32}))


@pytest.mark.slow
def test_mixed_precision_is_on_in_both_stages_and_trains_like_full_precision(script, tmp_path, monkeypatch):
    patch = """
        from fslkit.models.grcd.net import GRCDNet
        embed = GRCDNet.embed
        def noting(model, maps):
            if model.training and "encode" in vars(model):  # and not the probe
                print("autocast", torch.is_autocast_enabled(maps[0].device.type))
            return embed(model, maps)
        GRCDNet.embed = noting
    """
    save_file(timm.create_model("test_vit", img_size=32).state_dict(), tmp_path / "vit.safetensors")
    transformer = VIT | {"weights": str(tmp_path / "vit.safetensors")}  # like Swin, it has no BatchNorm
    losses, program = {}, script(patch, **transformer)
    for precision in ("no", "bf16"):
        monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", precision)
        printed = subprocess.check_output([sys.executable, program, tmp_path / precision], text=True)
        assert printed.count(f"autocast {precision == 'bf16'}") == 6
        history = json.loads((tmp_path / precision / "run.json").read_text())["outcome"]["history"]
        losses[precision] = [row["loss"] for row in history[1:]]
    assert losses["bf16"] == pytest.approx(losses["no"], abs=0.05) and losses["bf16"] != losses["no"]
