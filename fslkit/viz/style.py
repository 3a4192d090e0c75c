"""One look for every figure."""

import seaborn as sns

MARKERS = "osD^vPX<"


def use_style() -> None:
    """A colour-blind-safe palette. Text is never read as maths, so a `$` in a class name stays a `$`."""
    settings = {"figure.constrained_layout.use": True, "savefig.dpi": 110, "text.parse_math": False}
    settings["pdf.fonttype"] = 42  # TrueType, since publishers refuse the default Type 3
    sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.85, rc=settings)
