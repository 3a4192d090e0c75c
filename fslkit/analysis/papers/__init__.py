"""The papers' tables and figures under their own numbers, from records and finished runs. Nothing trains."""

from fslkit.analysis.papers.ablation import ablation_table, depth_figure
from fslkit.analysis.papers.accuracy import accuracy_table
from fslkit.analysis.papers.attention import attention_figure, eigen_cam_figure
from fslkit.analysis.papers.cost import cost_table
from fslkit.analysis.papers.curves import curves_figure
from fslkit.analysis.papers.spaces import episode_figures, variants_figure

__all__ = [
    "ablation_table",
    "accuracy_table",
    "attention_figure",
    "cost_table",
    "curves_figure",
    "depth_figure",
    "eigen_cam_figure",
    "episode_figures",
    "variants_figure",
]
