"""What `fslkit lab` starts JupyterLab with."""

import json
import shutil
import sysconfig
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from jupyter_core.paths import jupyter_path

from fslkit.course import lab


def test_the_server_finds_this_fslkit_and_gets_the_settings(tmp_path, monkeypatch):
    seen = {}

    def start(command, cwd, env):
        folder = next(word for word in command if "app_settings_dir" in word).split("=", 1)[1]
        seen.update(env, settings=json.loads(Path(folder, "overrides.json").read_bytes()))
        return MagicMock()

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(lab.subprocess, "Popen", start)
    lab.open_lab(tmp_path, [])
    assert Path(shutil.which("fslkit", path=seen["PATH"])).parent == Path(sysconfig.get_path("scripts"))
    assert seen["settings"]["@jupyter-widgets/jupyterlab-manager:plugin"]["saveState"]


@pytest.mark.parametrize("plugin", lab.SETTINGS)
def test_jupyterlab_knows_each_setting(plugin):
    """It passes over a misspelt one in silence."""
    pytest.importorskip("jupyterlab")
    package, name = plugin.split(":")
    folders = [*jupyter_path("lab"), *jupyter_path("labextensions", package)]
    schemas = [Path(folder, "schemas", package, f"{name}.json") for folder in folders]
    schema = json.loads(next(filter(Path.exists, schemas)).read_bytes())
    assert lab.SETTINGS[plugin].keys() <= schema["properties"].keys()
