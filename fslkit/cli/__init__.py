"""The `fslkit` command. Each command imports what it needs, so that `--help` is instant."""

import sys

import typer

from fslkit.cli import course, data, experiments, own_images
from fslkit.errors import FslkitError

app = typer.Typer(
    help="A course and reproduction kit for few-shot image classification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings={"ignore_unknown_options": True})(course.run)
app.command()(course.notebooks)
app.command()(data.data)
app.command()(own_images.classify)
app.command()(experiments.train)
app.command()(experiments.evaluate)
app.command()(experiments.reproduce)
app.command()(experiments.ablate)
app.command()(experiments.background)


def main() -> None:
    try:
        app(prog_name="fslkit")
    except (FslkitError, OSError) as error:
        sys.exit(f"Error: {error}")
