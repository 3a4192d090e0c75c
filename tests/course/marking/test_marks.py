"""Right answers get their marks however they are laid out, or else no mark and the reason."""

import zipfile
from importlib.metadata import distributions

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from fslkit.course.marking import session
from fslkit.course.marking.marks import marks_of
from fslkit.course.marking.replay import replay

pytestmark = pytest.mark.slow  # each starts a kernel
DOUBLE, BLANK = "def double(x):\n    return 2 * x", "def double(x):\n    raise NotImplementedError"
SQUARE = "def double(x):\n    return x * x"  # it passes the test that students see


def ran(source, count, error=None):
    outputs = [new_output("error", ename=error, evalue="", traceback=[])] if error else []
    return new_code_cell(source, execution_count=count, outputs=outputs)


@pytest.fixture
def mark(solved, rubric, save, tmp_path):
    def run(changes):
        """Each named cell gives way to a list of cells."""
        cells = [new for name, cell in solved.items() for new in changes.get(name, [cell])]
        marks = marks_of(replay(save(tmp_path / "ann" / "work.ipynb", cells), rubric), rubric)
        return marks.total, list(marks.parts.values()), "; ".join(marks.notes)

    return run


def test_a_split_answer_an_import_in_the_setup_and_a_module_of_ones_own(mark, solved, tmp_path):
    (tmp_path / "ann").mkdir()
    (tmp_path / "ann" / "mine.py").write_text(DOUBLE)
    second_half = new_code_cell("root(9)", metadata=solved["root"].metadata)
    solved["setup"].source += "\nimport warnings"
    solved["root"].source = "def root(x):\n    warnings.warn('slow')\n    return x ** 0.5"
    changes = {"double": ["from mine import double"], "root": [solved["root"], second_half]}
    assert mark(changes) == (10, [4, 6], "")


def test_a_students_names_errors_and_exit_do_not_break_the_tests(mark):
    noise = [
        "import random\nabs = None",
        "import google_drive",
        "input()",
        "exit()",
        "import time; time.sleep(0.3)",
    ]
    assert mark({"part 2": noise}) == (10, [4, 6], "")


def test_a_pasted_answer_counts_below_its_test_and_one_that_is_changed_later_counts_too(mark, solved):
    late = ["def root(x):\n    return x ** 0.5", SQUARE]
    changes = {"double": [DOUBLE], "test 1": [solved["test 1"].source], "root": [], "test 2": late}
    assert mark(changes) == (10, [4, 6], "")


def test_cells_count_in_the_order_that_they_were_run(mark):
    assert mark({"double": [ran(DOUBLE, 7), ran(SQUARE, 3)]}) == (10, [4, 6], "")


def test_a_wrong_answer_gets_nothing_whatever_its_test_says(mark, solved):
    solved["test 1"].source = "pass"
    experiment = [
        "import os\nif 'NBGRADER_EXECUTION' not in os.environ:\n    tables = 1",
        ran("double(tables)", 9),
    ]
    failed_there_too = ran("import tensorflowww", 2, "ModuleNotFoundError")
    changes = {"double": [SQUARE], "part 2": [*experiment, failed_there_too]}
    assert mark(changes) == (6, [0, 6], "part 1: AssertionError: Five is off")


def test_a_blank_or_a_missing_answer_gets_nothing(mark):
    note = "part 1: not answered; part 2: NameError: name 'root' is not defined"
    assert mark({"double": [BLANK], "root": []}) == (0, [0, 0], note)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"double": [new_markdown_cell(DOUBLE)]}, "cell 4 has `double` as markdown text"),
        ({"double": [BLANK, "from mine import double"]}, "cell 5 stops here (ModuleNotFoundError: No module"),
        ({"double": [BLANK, "%run mine.py"]}, "cell 5 stops here"),
        ({"double": [BLANK, f"1 / 0\n{DOUBLE}"]}, "cell 5 stops here (ZeroDivisionError"),
        (
            {"double": ["def double(x):\n    return helper(x)"]},
            "part 1 needs something that was not handed in",
        ),
        ({"double": [BLANK], "test 1": [ran("assert double(2) == 4", 5)]}, "the test in cell 5 passed for"),
    ],
)
def test_work_that_cannot_be_run_as_it_was_gets_no_mark(mark, changes, reason):
    total, parts, note = mark(changes)
    assert (total, parts) == (None, [None, 6]) and note.startswith(f"no mark, since {reason}")


def test_a_dead_kernel_is_named_and_earlier_parts_keep_their_marks(mark):
    assert mark({"part 2": ["import os; os._exit(1)"]}) == (
        None,
        [4, None],
        "no mark, since the kernel died in cell 6",
    )


def test_a_slow_cell_is_interrupted_and_one_that_will_not_stop_ends_the_marking(mark, monkeypatch):
    def impatient(self, code):
        monkeypatch.setattr(session, "SECONDS_A_CELL", 1 if "sleep" in code else 300)
        monkeypatch.setattr(session, "SECONDS_TO_STOP", 1 if "SIG_IGN" in code else 300)
        self.iopub_timeout = 1
        return run(self, code)

    run = session.Session.run
    monkeypatch.setattr(session.Session, "run", impatient)
    deaf = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(600)"
    changes = {"part 1": ["import time\nwhile True: time.sleep(0.1)"], "part 2": [deaf]}
    assert mark(changes) == (None, [4, None], "no mark, since the kernel hung in cell 6")


@pytest.mark.skipif(not any(distributions(name="pip")), reason="needs pip")
def test_a_students_pip_install_changes_nothing(tmp_path):
    with zipfile.ZipFile(tmp_path / "mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mine.py", "")
        wheel.writestr("mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    with session.new_session(tmp_path) as kernel:
        assert kernel.run("%pip install --target here mine-1-py3-none-any.whl > log.txt") is None
    assert "Would install mine" in (tmp_path / "log.txt").read_text() and not (tmp_path / "here").exists()
