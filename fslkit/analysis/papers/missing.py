"""The end of a paper's notebook: the commands that would fill its gaps, and what it left out."""

from collections.abc import Mapping
from pathlib import Path

from fslkit.analysis.papers.exhibits import Drawing, Exhibit
from fslkit.analysis.papers.names import backbone_of, name_of, title_of
from fslkit.analysis.papers.sources import Sources, quoted
from fslkit.analysis.tables import markdown_text
from fslkit.models.catalogue import MODELS
from fslkit.results import Result

LEFT_OUT = (
    "These of yours are left out. They may be for the other paper. A table takes each model's longest run, "
    "tested 5-way on the usual test classes. It takes no smoke run, and no cropped copy of Dogs."
)


def not_drawn(title: str, drawing: Drawing) -> str:
    return f"**{title} is not drawn.** {markdown_text(' '.join([drawing.caption, *drawing.notes]))}"


def what_is_missing(sources: Sources, exhibits: Mapping[str, Exhibit]) -> str:
    """In Markdown. `exhibits` are by title."""
    drawings = {title: one for title, one in exhibits.items() if isinstance(one, Drawing)}
    parts = [not_drawn(title, one) for title, one in drawings.items() if one.figure is None]
    wanted = {title: one.missing for title, one in exhibits.items()} | {"Your untested runs": _tests(sources)}
    if lines := _grouped(wanted):
        parts.append(f"Run these commands, and then this notebook with `-p runs {quoted(sources.folder)}`.")
        parts.append("\n".join(["```sh", *lines, "```"]))
    else:
        parts.append("No command is left to run.")
    if left_out := _left_out(sources, [result for one in exhibits.values() for result in one.shown]):
        parts += [LEFT_OUT, "\n".join(f"- {markdown_text(line)}" for line in left_out)]
    return "\n\n".join(parts) + "\n"


def _grouped(wanted: Mapping[str, list[str]]) -> list[str]:
    """Each command once, under a comment that names all that need it."""
    groups: dict[str, list[str]] = {}
    for command in dict.fromkeys(command for commands in wanted.values() for command in commands):
        groups.setdefault(", ".join(title for title in wanted if command in wanted[title]), []).append(
            command
        )
    return [line for titles, commands in groups.items() for line in (f"# {titles}", *commands)]


def _tests(sources: Sources) -> list[str]:
    """`fslkit train` leaves no results, so such a run has still to be tested."""
    tested = [one.facts["training"]["history"] for one in sources.all_yours if "training" in one.facts]
    commands = []
    for run in sources.runs:
        if run.yours and run.outcome["history"] not in tested:
            model, data = run.config["model"], quoted(Path(run.dataset.removeprefix("folder:")))
            in_kit = model in MODELS and isinstance(MODELS[model].method, str)
            options = f"--json {quoted(run.folder / 'results.json')}{'' if in_kit else ' --import FILE.py'}"
            commands.append(f"fslkit evaluate {quoted(run.folder)} --dataset {data} {options}")
    return commands


def _left_out(sources: Sources, shown: list[Result]) -> list[str]:
    def words(result: Result) -> str:
        facts = result.facts
        model = f"{name_of(facts)} with {backbone_of(facts)}"
        return f"{facts['label']}: {model} on {title_of(facts['dataset'])}, at {facts['profile']}"

    used = {words(result) for result in sources.all_yours if result in shown}
    results = [line for line in dict.fromkeys(map(words, sources.all_yours)) if line not in used]
    unfinished = [run.name for run in sources.your_runs if run.outcome["status"] != "finished"]
    smoke = [run.name for run in sources.your_runs if run not in sources.runs and run.name not in unfinished]
    return [
        *results,
        *(f"{name}: its training did not finish" for name in unfinished),
        *(f"{name}: a smoke run" for name in smoke),
    ]
