"""The Makefile's handling of .venv, with stand-ins for Python and pip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt" or not shutil.which("make"), reason="needs make and sh")

# It runs `-c` as a Python of another version would, and its `-m venv` makes a pip that only takes notes.
PYTHON = """#!/bin/sh
if [ "$1" = -c ]; then
  exec "{real}" -S -c "import sys; sys.version_info = {version}; sys.version = '{name} (a, b, c) [d]'; $2"
fi
mkdir -p .venv/bin && cp "$0" .venv/bin/python && touch .venv/pyvenv.cfg
printf '#!/bin/sh\\n[ "$1" = --version ] || echo "$*" >> pip.log\\n' > .venv/bin/pip && chmod +x .venv/bin/pip
"""


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # of a `make test` around us
    shutil.copy(Path(__file__).parents[2] / "Makefile", tmp_path)
    Path("pyproject.toml").touch()
    for name, version in {"old": (3, 11, 3), "new": (3, 11, 4)}.items():
        dotted = ".".join(map(str, version))
        Path(name).write_text(PYTHON.format(real=sys.executable, version=version, name=dotted))
        Path(name).chmod(0o755)
    return lambda *words: subprocess.run(["make", "install", *words], capture_output=True, text=True)


def installs():
    return Path("pip.log").read_text().splitlines()


@pytest.mark.parametrize(("python", "found"), [("./old", "is 3.11.3"), ("./absent", "is missing")])
def test_too_old_a_python_is_refused_before_anything_is_made_or_removed(make, python, found):
    done = make(f"PYTHON={python}")
    assert done.returncode and f"needs Python 3.11.4 or later, and {python} {found}." in done.stderr
    assert not Path(".venv").exists()
    subprocess.run(["./old", "-m", "venv"], check=True)
    assert make(f"PYTHON={python}").returncode and Path(".venv/pyvenv.cfg").exists()


@pytest.mark.parametrize("fault", ["old", "no python", "moved"])
def test_an_old_or_broken_venv_is_made_again_and_a_good_one_is_kept(make, fault):
    subprocess.run(["./old" if fault == "old" else "./new", "-m", "venv"], check=True)
    Path(".venv/.installed").touch()
    Path(".venv/stale").touch()
    if fault == "no python":
        Path(".venv/bin/python").unlink()
    if fault == "moved":
        Path(".venv/bin/pip").write_text("#!/where/it/was/python\n")
    assert make("PYTHON=./new").returncode == 0 and not Path(".venv/stale").exists()
    assert make("PYTHON=./old").returncode == 0  # the .venv's own Python is all that counts now
    assert installs() == ["install --quiet --editable .[lab,test]"]


def test_nothing_but_a_venv_is_removed(make):
    subprocess.run(["./old", "-m", "venv"], check=True)
    Path(".venv").rename("elsewhere")
    Path(".venv").symlink_to("elsewhere")
    assert make("PYTHON=./new").returncode == 0 and Path("elsewhere/bin/python").exists()
    shutil.rmtree(".venv")
    Path(".venv").mkdir()
    Path(".venv/notes.txt").touch()
    assert "is not a virtual environment" in make("PYTHON=./new").stderr and Path(".venv/notes.txt").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's torch brings GPU libraries")
def test_gpu_no_installs_torch_s_cpu_build_first(make):
    assert "GPU must be yes or no" in make("PYTHON=./new", "GPU=0").stderr
    make("PYTHON=./new", "GPU=no")
    assert ["/whl/cpu" in line for line in installs()] == [True, False]
