"""Every name that the lessons and the manual of 0.2.0 use. Programs were written from those."""

import sys
from importlib import import_module
from pkgutil import walk_packages

import pytest

import fslkit

NAMES = {
    "fslkit": "Classifier FslkitError Lesson build compare encode evaluate "
    "list_pictures load_dataset load_run map_scene paired sample_episodes "
    "train viz",
    "fslkit.analysis.ablations": "Effect GRIDS ablate accuracies by_variant effects",
    "fslkit.analysis.background": "background_records centre_prior object_share read_background share_table",
    "fslkit.analysis.effects": "differences",
    "fslkit.analysis.embeddings": "project quality",
    "fslkit.analysis.inspection": "count_multiply_adds count_parameters watch",
    "fslkit.analysis.ledger": "NOT_RUN command comparison pick provenance published records",
    "fslkit.analysis.saliency": "eigen_cam grad_cam grcd_maps",
    "fslkit.apply.maps.labeller": "fit_bands pixel_weights",
    "fslkit.apply.maps.windows": "starts",
    "fslkit.apply.whitening": "fit_whitening",
    "fslkit.course.scenes": "forest_map random_points read_known read_marked score",
    "fslkit.course.town": "draw_town",
    "fslkit.data.datasets": "choose_dataset",
    "fslkit.data.folders": "plain",
    "fslkit.data.transforms": "Pictures centre_crop frame to_batch",
    "fslkit.features": "backbone_maps",
    "fslkit.models.balance": "balanced_score",
    "fslkit.models.base": "FewShotModel class_means class_pools cosine to_tokens",
    "fslkit.models.registry": "Entry MODELS build_backbone",
    "fslkit.recipes": "default_recipe",
    "fslkit.storage": "shipped",
    "fslkit.transduction.graph": "graph",
    "fslkit.transduction.guarded": "evenness guarded trust",
    "fslkit.transduction.soft_kmeans": "soft_k_means",
    "fslkit.transduction.tim": "entropy tim",
    "fslkit.transduction.wrapper": "TRANSDUCTIONS",
    "fslkit.viz": "ablation_points accuracy_lines accuracy_points confusion contact_sheet "
    "diagram heatmaps legible map_grid map_panels picture_grid "
    "principal_colours published_points scatter_grid share_points "
    "show_episode similarity_matrices sweep_lines training_curves "
    "validation_curves",
}


@pytest.mark.parametrize("module", NAMES)
def test_a_released_name_is_where_it_was(module):
    imported = import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(imported, name)] == []


def test_each_module_has_one_name():
    for found in walk_packages(fslkit.__path__, "fslkit."):
        import_module(found.name)
    ours = {name: module for name, module in sys.modules.items() if name.startswith("fslkit.")}
    assert len(ours) > 150 and [name for name, module in ours.items() if module.__name__ != name] == []
