import pytest
import torch
from torch.testing import assert_close

from fslkit import build, evaluate, load_dataset, train
from fslkit.analysis.background import background_records, share_table
from fslkit.analysis.embeddings import look_alikes
from fslkit.analysis.gates import gate_product, gates_of, shuffled, with_gates

SMALL = {"backbone": "conv4", "size": 32}


@pytest.mark.parametrize("shape", [(2, 16, 1), (2, 1, 4, 4)])
def test_shuffling_moves_each_picture_s_own_values(shape):
    gate = torch.rand(shape)
    assert not torch.equal(shuffled(gate), gate)
    assert_close(shuffled(gate).flatten(1).sort().values, gate.flatten(1).sort().values)


@pytest.mark.parametrize(("name", "expected"), [("grcd", (0.5**3, 4)), ("grcd-plus", (0.5, 2))])
def test_the_product_is_of_all_the_gates_on_their_own_grid(name, expected):
    model, (value, side) = build(name, **SMALL), expected
    for gate in gates_of(model):
        gate.register_forward_hook(lambda _, __, values: torch.full_like(values, 0.5))
    assert_close(
        gate_product(model, model.backbone(torch.rand(3, 3, 32, 32))), torch.full((3, side, side), value)
    )
    assert gates_of(build(name, gate=False, **SMALL)) == []


def test_gates_held_open_score_as_a_model_without_them_and_are_restored(toy):
    gated, plain = build("grcd", dim=16, **SMALL), build("grcd", dim=16, gate=False, **SMALL)
    for gate in gates_of(gated):
        gate.mlp[-1].weight.data *= 300
    before = gate_product(gated, maps := gated.backbone(torch.rand(2, 3, 32, 32)))
    opened = with_gates(gated, toy.test, torch.ones_like).accuracies.tolist()
    assert (
        opened
        == evaluate(plain, toy.test).accuracies.tolist()
        != evaluate(gated, toy.test).accuracies.tolist()
    )
    assert torch.equal(gate_product(gated, maps), before)


def test_only_the_gates_record_says_what_shuffling_costs():
    data = load_dataset("airfields", "smoke")
    run = train("grcd", data, variant="M2", dim=16, **SMALL)
    table = share_table(background_records(run, data.val, episodes=2))
    assert table.index[table["accuracy if shuffled"] != ""].tolist() == ["grcd: gates"]


def test_look_alikes_are_the_tightest_group():
    angles = torch.tensor([0.0, 50, 100, 104, 170, 110]).deg2rad().repeat(2)
    vectors = torch.stack([angles.cos(), angles.sin()], 1) * torch.arange(1, 13)[:, None]
    assert look_alikes(vectors, torch.arange(6).repeat(2), 3) == [3, 2, 5]
