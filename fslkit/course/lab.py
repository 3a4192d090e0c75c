"""JupyterLab, set up for the lessons."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}},
    "@jupyter-widgets/jupyterlab-manager:plugin": {"saveState": True},  # or a saved slider opens as an error
}


def open_lab(folder: Path, options: list[str]) -> int:
    """Serve the whole folder, so that the lessons' links work. Terminals and `!` find this `fslkit`."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    start = "/lab/tree/notebooks" if (folder / "notebooks").is_dir() else "/lab"
    with tempfile.TemporaryDirectory() as settings:
        Path(settings, "overrides.json").write_text(json.dumps(SETTINGS), encoding="utf-8")
        ours = [f"--LabApp.default_url={start}", f"--LabApp.app_settings_dir={settings}"]
        command = [sys.executable, "-m", "jupyterlab", *ours, *options]
        with subprocess.Popen(command, cwd=folder, env=os.environ | {"PATH": path}) as lab:
            while True:
                try:
                    return lab.wait()
                except KeyboardInterrupt:  # JupyterLab gets it too, and asks whether to stop
                    continue
