"""The published cells that are still open, and the command that runs them."""

from fslkit import FslkitError
from fslkit.analysis import ledger
from fslkit.analysis.outstanding import Cell, outstanding
from fslkit.cli import experiments
from fslkit.data.benchmarks.copies import ORIGINAL
from fslkit.results import Result


def test_every_cell_is_open_once_and_those_that_need_a_gpu_come_first():
    cells = outstanding([])
    assert (
        2 * len(set(cells)) == 2 * len(cells) == len(ledger.cells("GRCD-Net")) + len(ledger.cells("RR-Net"))
    )
    for_gpu = [
        c
        for c in cells
        if c.backbone == "resnet12" or (c.backbone == "conv4" and c.dataset in ("dogs", "cars"))
    ]
    assert cells[: len(for_gpu)] == for_gpu and cells[0].name == "bifrn-conv4-dogs"
    assert cells.index(Cell("rrnet", "resnet12", "cars")) < cells.index(Cell("protonet", "conv4", "dogs"))


def test_the_cells_can_be_limited_and_repeated_with_other_seeds(fslkit):
    listed = fslkit(
        "outstanding", "--model", "frn", "--backbone", "conv4", "--dataset", "cars", "--seed", 0, "--seed", 2
    )
    assert listed.splitlines() == ["1 of 2: frn with conv4 on cars", "2 of 2: frn with conv4 on cars, seed 2"]
    assert "Did you mean bifrn" in fslkit("outstanding", "--model", "bifr", fails=True)


def test_only_the_published_recipe_closes_a_cell():
    cell, stored = Cell("bifrn", "conv4", "dogs"), ledger.shipped_results("shipped:bifrn-dogs")

    def changed(copy=ORIGINAL, augment="crop", **changes):
        training = stored[0].facts["training"]
        training = training | {
            "changes": changes,
            "copy": copy,
            "recipe": training["recipe"] | {"augment": augment},
        }
        return [Result(r.accuracies, r.facts | {"training": training, "copy": copy}) for r in stored]

    full = changed()
    assert cell in outstanding(changed(copy="cropped")) and cell in outstanding(changed(augment="center"))
    assert set(outstanding([])) - set(outstanding(full)) == {cell}
    assert cell in outstanding(changed(episodes=6000)) and cell in outstanding(full[:1])
    assert cell not in outstanding(changed(chunk=10))


def test_the_command_goes_on_past_a_failure_and_repeats_only_what_is_left(fslkit, monkeypatch, tmp_path):
    ran, missing = [], {"ucmerced"}

    def reproduce(model, dataset, out, seed, workers, changes, force):
        if dataset in missing:
            raise FslkitError("no such data")
        ran.append((model, dataset, *changes))
        out.mkdir()
        (out / "results.json").write_text("[]")

    monkeypatch.setattr(experiments, "reproduce", reproduce)
    command = ["outstanding", "--dataset", "ucmerced", "--dataset", "fc100"]
    assert "2 of 2: grcd with swin on fc100" in fslkit(*command) and not ran
    assert "Not done: grcd-swin-ucmerced." in fslkit(*command, "--out", tmp_path, fails=True)
    missing.clear()
    fslkit(*command, "--out", tmp_path)
    assert ran == [("grcd", "fc100", "backbone=swin"), ("grcd", "ucmerced", "backbone=swin")]
