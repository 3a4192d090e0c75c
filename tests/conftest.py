"""A small dataset of coloured noise, and a cache and data folder that belong to the tests."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

from fslkit import load_dataset
from fslkit.cli import main
from fslkit.models.catalogue import MODELS
from fslkit.results import read_results
from fslkit.storage import cache_dir
from fslkit.training import loop

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
REAL_DATA = Path(os.environ.get("FSLKIT_DATA", "no-data-folder")).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    cache, weights = tmp_path_factory.mktemp("cache"), cache_dir() / "weights"
    weights.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # most Windows accounts may not make links
        (cache / "weights").symlink_to(weights, target_is_directory=True)  # so that they download only once
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FSLKIT_CACHE", str(cache))
        patch.setenv("FSLKIT_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def fslkit(monkeypatch, capsys):
    """Runs the command. Gives its output, or its message if it fails."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["fslkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        assert bool(stopped.value.code) == fails, stopped.value.code
        return stopped.value.code if fails else capsys.readouterr().out

    return run


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FSLKIT_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def real_data(monkeypatch):
    if not (REAL_DATA / "ucmerced").is_dir():
        pytest.skip("needs UC Merced: run `fslkit data ucmerced` and the tests with the same FSLKIT_DATA")
    monkeypatch.setenv("FSLKIT_DATA", str(REAL_DATA))


@pytest.fixture(scope="session")
def make_folder():
    def make(root, classes, count=8, seed=0, suffix="png"):
        """Each class is a colour, under enough noise that a model makes mistakes."""
        random = np.random.RandomState(seed)
        for name in classes:
            colour = random.uniform(80, 170, 3)
            (root / name).mkdir(parents=True, exist_ok=True)
            for index in range(count):
                pixels = colour + random.normal(0, 18, 3) + random.normal(0, 30, (40, 48, 3))
                Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(
                    root / name / f"{name}{index:02}.{suffix}"
                )
        return root

    return make


@pytest.fixture(scope="session")
def toy_folder(tmp_path_factory, make_folder):
    return make_folder(tmp_path_factory.mktemp("toy") / "toy", [f"class{i:02}" for i in range(15)], count=10)


@pytest.fixture(scope="session")
def toy(toy_folder):
    return load_dataset(toy_folder, "smoke")


@pytest.fixture(scope="session")
def tiny_timm(tmp_path_factory):
    """The settings of a very small timm backbone, from a local weights file."""
    import timm
    from safetensors.torch import save_file

    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), file)
    return {"backbone": "timm:test_resnet", "weights": str(file), "size": 64}


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """The settings of a very small CLIP, from a local weights file."""
    import open_clip
    from safetensors.torch import save_file

    folder, towers = tmp_path_factory.mktemp("clip"), {"layers": 1, "width": 16}
    config = {
        "embed_dim": 16,
        "vision_cfg": towers | {"image_size": 32, "patch_size": 8, "head_width": 8},
        "text_cfg": towers | {"context_length": 16, "heads": 2},
    }
    (folder / "tiny.json").write_text(json.dumps(config), encoding="utf-8")
    open_clip.add_model_config(folder / "tiny.json")
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "tiny.safetensors")
    return {"backbone": "clip:tiny", "weights": str(folder / "tiny.safetensors")}


@pytest.fixture(autouse=True)
def _own_registry():
    """A method that a test registers is gone afterwards."""
    before = dict(MODELS)
    yield
    MODELS.clear()
    MODELS.update(before)


@pytest.fixture
def keep_last(monkeypatch):
    """Make each validation look better than the one before, so that the last weights are the ones kept."""
    real, calls = loop.accuracies_of, []
    monkeypatch.setattr(loop, "accuracies_of", lambda s: calls.append(0) or real(s) + 100 * len(calls))


@pytest.fixture
def facts():
    """Makes whole facts for a made-up result: those of a stored one, with changes."""
    trained = read_results(Path(__file__).parent / "stored" / "format1-results.json")[0].facts

    def make(training=None, **changes):
        plain = {name: value for name, value in trained.items() if name != "training"} | changes
        return plain if training is None else plain | {"training": trained["training"] | training}

    return make
