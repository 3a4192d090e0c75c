from types import SimpleNamespace

import pytest
import torch

from fslkit import FslkitError, evaluate, train
from fslkit.devices import chosen_device
from fslkit.models import frn
from fslkit.models.speed.blocks import fast_layout


@pytest.fixture
def machine(monkeypatch):
    def has(devices, setting):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: "cuda" in devices)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "mps" in devices)
        monkeypatch.setenv("FSLKIT_DEVICE", setting)

    return has


@pytest.mark.parametrize(
    ("devices", "setting", "chosen"),
    [
        ("", "", "cpu"),
        ("cuda", "", "cuda"),
        ("mps", "", "cpu"),
        ("mps", "MPS", "mps"),
        ("cuda", "cpu", "cpu"),
    ],
)
def test_the_device(machine, devices, setting, chosen):
    machine(devices, setting)
    assert chosen_device().type == chosen


@pytest.mark.parametrize(
    ("setting", "message"), [("cuda", "no such device"), ("gpu", "Unknown FSLKIT_DEVICE")]
)
def test_a_device_that_is_not_there_is_refused(machine, toy, setting, message):
    machine("", setting)
    with pytest.raises(FslkitError, match=message):
        train("protonet", toy, size=32)


def test_a_mac_trains_and_tests_on_its_cpu_and_the_records_say_so(machine, toy, tmp_path):
    machine("mps", "")
    facts = evaluate(train("protonet", toy, size=32, out=tmp_path), toy.test).facts
    assert facts["environment"]["device"] == facts["training"]["environment"]["device"] == "cpu"


class OnMps(torch.Tensor):
    """Says that it is on MPS, which no test machine has."""

    is_mps = True


def test_mps_gets_no_channels_last():
    maps = torch.rand(2, 3, 4, 4)
    assert not fast_layout(maps).is_contiguous()
    assert fast_layout(fast_layout(maps).as_subclass(OnMps)).is_contiguous()


def test_mps_solves_on_the_cpu():
    moves, right = [], torch.ones(2, 1)
    matrix = SimpleNamespace(is_mps=True, device="meta", to=lambda to: moves.append(to) or torch.eye(2))
    assert frn.solve(matrix, right).device.type == "meta" and moves == ["cpu"]
