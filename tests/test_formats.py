"""What a release stored must keep its meaning. If this fails, raise the format and write a migration.

stored/ has files that fslkit 0.1.0 wrote. format1-logits.json has, for each model, the settings that
format 1 wrote and the logits that it gave with weights drawn from their own names.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from fslkit import FslkitError, build, evaluate, load_dataset, load_run, older_formats, paired, train
from fslkit.models.registry import rebuild
from fslkit.recipes import Recipe
from fslkit.results import read_results, write_results

FOLDER = Path(__file__).with_name("stored")
STORED = json.loads((FOLDER / "format1-logits.json").read_text())


def drawn(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).rand(*shape, 1)[..., 0]).float()


def logits_of_a_stored_run(model, settings, folder):
    weights = {}
    for name, value in rebuild(model, older_formats.settings(settings)).state_dict().items():
        noise = drawn(name, value.shape) - 0.5
        if value.ndim > 1:
            weights[name] = noise * (24 / value[0].numel()) ** 0.5
        else:
            weights[name] = noise / 5 + (not name.endswith(("bias", "mean")))
    save_file(weights, folder / "weights.safetensors")
    info = json.loads((FOLDER / "format1-run.json").read_text())
    info["config"] |= {"model": model, "settings": settings}
    (folder / "run.json").write_text(json.dumps(info))
    net = load_run(folder).model
    pictures = drawn("pictures", (4, 3, 4, 4))
    pictures = torch.nn.functional.interpolate(pictures, net.backbone.size)
    with torch.no_grad():
        return net(pictures[:2], torch.arange(2), pictures[2:]).flatten().tolist()


@pytest.mark.parametrize("model", STORED)
def test_a_format_1_run_gives_the_logits_that_it_gave(model, tmp_path):
    logits = logits_of_a_stored_run(model, STORED[model]["settings"], tmp_path)
    assert logits == pytest.approx(STORED[model]["logits"], rel=1e-3, abs=1e-4)


@pytest.fixture
def old_run(tmp_path):
    (tmp_path / "old").mkdir()
    logits_of_a_stored_run("protonet", STORED["protonet"]["settings"] | {"size": 32}, tmp_path / "old")
    return tmp_path / "old"


def test_a_format_1_run_opens_whole(old_run):
    run, stored = load_run(old_run), json.loads((old_run / "run.json").read_text())
    assert run.history == stored["outcome"]["history"]
    assert run.calibrations == {5: tuple(stored["outcome"]["calibration"])}
    assert Recipe(**run.config["recipe"]).rate(1) == pytest.approx(stored["config"]["recipe"]["lr"] / 10)


def test_its_command_still_finds_a_format_1_run(old_run):
    """Each Pillow draws airfields with other bytes. test_datasets.py pins the fingerprint itself."""
    data, info = load_dataset("airfields", "smoke"), json.loads((old_run / "run.json").read_text())
    for split in ("train", "val"):
        info["config"][split]["fingerprint"] = getattr(data, split).fingerprint
    (old_run / "run.json").write_text(before := json.dumps(info))
    assert train("protonet", data, size=32, out=old_run).format == 1
    assert (old_run / "run.json").read_text() == before


def test_a_format_1_run_still_sees_the_middle_of_a_user_s_pictures(old_run, toy_folder):
    run = load_run(old_run)
    whole, cropped = (load_dataset(toy_folder, "smoke", framing=how).test for how in ("whole", "crop"))
    as_before = evaluate(run.model, cropped, episodes=200).accuracies.tolist()
    assert evaluate(run, whole, episodes=200).accuracies.tolist() == as_before
    assert evaluate(run.model, whole, episodes=200).accuracies.tolist() != as_before


def test_format_1_results_open_whole_and_pair_with_new_ones(tmp_path):
    stored, results = (
        json.loads((FOLDER / "format1-results.json").read_text()),
        read_results(FOLDER / "format1-results.json"),
    )
    write_results(tmp_path / "again.json", results)
    for record, old, again in zip(stored, results, read_results(tmp_path / "again.json"), strict=True):
        assert (old.accuracy, old.ci95) == pytest.approx((record["accuracy"], record["ci95"]), abs=1e-3)
        assert old.facts == again.facts and old.record()["correct"] == record["correct"]
    model, data = build("protonet", size=32), load_dataset("airfields", "smoke")
    same_bytes = json.loads((FOLDER / "format1-run.json").read_text())["config"]["val"] == data.val.describe()
    gap = paired(evaluate(model, data.test.first(6)), results[1]).difference
    assert abs(gap) <= (0 if same_bytes else 2)  # another Pillow draws airfields with other bytes
    with pytest.raises(FslkitError, match="differ in images"):
        paired(evaluate(model, data.test), results[1])


def without_each_key(record, skip):
    """Copies of a record, each of which lacks one key, at any depth."""
    for key, value in record.items():
        if key not in skip:
            yield key, {name: record[name] for name in record if name != key}
        if isinstance(value, dict) and key not in ("settings", "changes", "probe"):
            yield from ((inner, record | {key: rest}) for inner, rest in without_each_key(value, skip))


@pytest.mark.parametrize("format", [1, 3])
def test_a_run_that_lacks_a_key_gets_a_message(format, old_run, toy, tmp_path):
    folder = old_run if format == 1 else train("protonet", toy, size=32, out=tmp_path / "new").folder
    optional = ("probe", "loop", "checksum", "device") + (("val_per_class",) if format == 1 else ())
    for key, broken in without_each_key(json.loads((folder / "run.json").read_text()), optional):
        (folder / "run.json").write_text(json.dumps(broken))
        with pytest.raises(FslkitError, match=f"run.json.*{key}"):
            load_run(folder)


def test_a_result_that_lacks_a_key_gets_a_message(tmp_path):
    record = read_results(FOLDER / "format1-results.json")[0].record()
    for key, broken in without_each_key(record, ("accuracy", "ci95", "training", "loose_fingerprint")):
        (tmp_path / "r.json").write_text(json.dumps([broken]))
        with pytest.raises(FslkitError, match=f"r.json.*{key}"):
            read_results(tmp_path / "r.json")
    for content in [
        "",
        "{}",
        "[1]",
        json.dumps([record | {"correct": "1 2"}]),
        json.dumps([record | {"way": "5"}]),
    ]:
        (tmp_path / "r.json").write_text(content)
        with pytest.raises(FslkitError, match="r.json"):
            read_results(tmp_path / "r.json")
