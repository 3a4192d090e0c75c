"""Every name that the lessons and the manual of 0.1.0 use. Programs were written from those."""

from importlib import import_module

import pytest

NAMES = {
    "fslkit": "Classifier FslkitError Lesson ablations background build encode evaluate ledger list_pictures "
    "load_dataset load_run paired saliency sample_episodes train viz",
    "fslkit.ablations": "Effect GRIDS ablate accuracies by_variant effects",
    "fslkit.background": "background_records centre_prior object_share read_background share_table",
    "fslkit.data.folders": "plain",
    "fslkit.data.transforms": "Pictures centre_crop to_batch",
    "fslkit.embeddings": "project quality",
    "fslkit.features": "backbone_maps",
    "fslkit.inspection": "count_multiply_adds count_parameters watch",
    "fslkit.ledger": "NOT_RUN command comparison pick provenance published records",
    "fslkit.models.balance": "balanced_score",
    "fslkit.models.base": "FewShotModel class_means",
    "fslkit.models.registry": "Entry MODELS build_backbone",
    "fslkit.recipes": "default_recipe",
    "fslkit.saliency": "eigen_cam grad_cam grcd_maps",
    "fslkit.storage": "shipped",
    "fslkit.viz": "ablation_points accuracy_lines accuracy_points confusion contact_sheet diagram heatmaps "
    "map_grid picture_grid principal_colours published_points scatter_grid share_points show_episode "
    "similarity_matrices sweep_lines training_curves validation_curves",
}


@pytest.mark.parametrize("module", NAMES)
def test_the_first_release_s_names_still_import(module):
    names, imported = NAMES[module].split(), {}
    exec(f"from {module} import {', '.join(names)}", imported)
    assert [imported[name] for name in names] == [getattr(import_module(module), name) for name in names]
