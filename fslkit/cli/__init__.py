"""The `fslkit` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import sys
from collections import Counter
from functools import partial
from typing import Any

import typer
from typer.core import TyperCommand

from fslkit.cli import analysis, course, data, experiments, maps, own_images
from fslkit.errors import FslkitError


class Command(TyperCommand):
    """Typer would take the last value of an option that is given twice, and say nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise FslkitError(
                    f"{option.opts[0]} is given {count} times, and `fslkit {self.name}` takes one. "
                    "Run the command once for each."
                )
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="A course and reproduction kit for few-shot image classification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = partial(app.command, cls=Command)
command(context_settings={"ignore_unknown_options": True})(course.run)
command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})(course.lab)
command()(course.notebooks)
command()(course.assignments)
command()(course.grade)
command()(data.data)
command()(own_images.classify)
command("map")(maps.map_scene)
command()(experiments.models)
command()(experiments.train)
command()(experiments.evaluate)
command()(experiments.reproduce)
command()(experiments.outstanding)
command()(analysis.compare)
command()(analysis.ablate)
command()(analysis.background)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # a Windows pipe cannot encode every name
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # or Python would spend a second on searching torch's objects for garbage
    try:
        app(prog_name="fslkit")
    except (FslkitError, OSError) as error:
        sys.exit(f"Error: {error}")
