"""Mixed shot counts, and augmented copies among the stored maps."""

import json

import pytest
import torch

from fslkit import FslkitError, build, load_dataset, train
from fslkit.features import augmented_maps, backbone_maps
from fslkit.runs import as_seen_by
from fslkit.training.feed import sample
from fslkit.training.hardware import new_accelerator
from fslkit.training.plan import make_plan


@pytest.fixture
def grcd(tiny_timm):
    return tiny_timm | {"dim": 16, "blocks": 1, "episodes": 1}


def episodes(data, settings, count):
    return list(sample(make_plan("grcd", data, 0, settings), new_accelerator(), 0, range(count), frozen=True))


def test_the_shot_counts_take_turns_as_far_as_the_classes_allow(toy, grcd):
    assert toy.train.smallest == 7
    for changes, shots in [
        ({"most_shot": 0}, [1, 1, 1, 1]),
        ({"shot": 2, "most_shot": 4}, [2, 3, 4, 2]),
        ({"most_shot": 5, "query": 5}, [1, 2, 1, 2]),
    ]:
        assert [len(one.labels) // 5 for one in episodes(toy, grcd | changes, 4)] == shots


def test_a_copy_is_varied_and_the_same_every_time(toy, tiny_timm, monkeypatch, tmp_path):
    backbone = build("grcd", **tiny_timm).backbone
    plain = backbone_maps(backbone, toy.train)[0]
    first, second = (augmented_maps(backbone, toy.train, "crop", copy)[0] for copy in (0, 1))
    assert (first != plain).flatten(1).any(1).all() and (first != second).flatten(1).any(1).all()
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    torch.manual_seed(5)
    assert torch.equal(augmented_maps(backbone, toy.train, "crop", 0)[0], first)


def test_an_episode_has_the_same_pictures_from_any_copy_in_both_stages(toy, grcd):
    backbone = make_plan("grcd", toy, 0, grcd).model.backbone
    stored = [backbone_maps(backbone, toy.train), augmented_maps(backbone, toy.train, "crop", 0)]

    def origins(copies, stage):
        table = torch.cat([copy[stage] for copy in stored]).flatten(1)
        maps = torch.cat([one.query[stage] for one in episodes(toy, grcd | {"copies": copies}, 4)])
        return [divmod(int((table == row).all(1).nonzero()), len(toy.train)) for row in maps.flatten(1)]

    plain, mixed = origins(0, 0), origins(1, 0)
    assert mixed == origins(1, 1) and [row for _, row in mixed] == [row for _, row in plain]
    assert ({copy for copy, _ in plain}, {copy for copy, _ in mixed}) == ({0}, {0, 1})


@pytest.mark.parametrize("changes", [{"cache_maps": False}, {"augment": "none"}])
def test_copies_that_could_not_be_used_are_refused(toy, grcd, changes):
    with pytest.raises(FslkitError, match="copies would have no effect"):
        train("grcd", toy, **grcd, **changes, copies=1)


def test_a_default_way_shrinks_to_the_training_classes(toy_folder, tiny_timm):
    data = load_dataset(toy_folder)
    assert make_plan("grcd-plus", data, 0, tiny_timm).recipe.way == len(data.train.classes) < 20


def test_a_format_1_run_keeps_the_reading_that_it_began_with(toy_folder, grcd, tmp_path):
    data, old = load_dataset(toy_folder, "smoke"), {"start": "random", "token_norm": False}
    run = train(
        "grcd", as_seen_by({"fixed_view": True}, data), out=tmp_path / "run", **grcd, **old, keep="trained"
    )
    info = json.loads((run.folder / "run.json").read_text())
    info["format"], info["outcome"]["calibration"] = 1, None
    del info["config"]["changes"]["keep"]  # format 1 had no such field to change
    del info["loop"], info["probe"]
    for name in old:
        del info["config"]["settings"][name]
    (run.folder / "run.json").write_text(json.dumps(info))
    again = train("grcd", data, out=run.folder, **grcd)
    assert again.format == 1 and again.model.settings == run.model.settings
