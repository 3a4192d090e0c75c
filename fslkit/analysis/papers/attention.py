"""Where the models look: GRCD-Net's Fig. 6 and 8, and RR-Net's Fig. 2. Lesson 10 explains each map."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fslkit.analysis import ledger
from fslkit.analysis.papers.exhibits import Drawing
from fslkit.analysis.papers.names import backbone_of, name_of
from fslkit.analysis.papers.sources import Saved, Sources, best_for, effort, is_at_hand, opened
from fslkit.analysis.papers.subjects import describe, grcd_subjects
from fslkit.analysis.saliency import eigen_cam, grcd_maps
from fslkit.data.datasets import load_dataset
from fslkit.data.episodes import sample_episodes
from fslkit.data.transforms import Pictures
from fslkit.errors import FslkitError, check_name
from fslkit.viz.pictures import map_grid

ROWS = ("before guidance", "guided attention", "fine-grained saliency")
DATASETS = {6: (["nwpu"], "ucmerced"), 8: (["cub", "cars"], "airfields")}  # the paper's, and a stand-in
RIVALS = ("bifrn", "rrnet")


def _side_by_side(batches: list[Tensor]) -> Tensor:
    """Batches [B, C, H, W] as one, at the size of the first. A user's run may have another size."""
    return torch.cat([F.interpolate(batch, batches[0].shape[2:], mode="bilinear") for batch in batches])


@torch.no_grad()
def attention_figure(sources: Sources, number: int, seed: int = 0) -> Drawing:
    """GRCD-Net's Fig. 6 or 8, for the queries of one episode of each dataset."""
    check_name("attention figure", str(number), map(str, DATASETS))
    drawing = Drawing(number, "GRCD-Net's attention before and after guidance, and PDM's saliency.")
    pictures, maps, titles = [], [], []
    for data, model in grcd_subjects(sources, drawing, *DATASETS[number]):
        episode, read = sample_episodes(data.val, query=1, seed=seed)[0], Pictures(data.val, model.backbone)
        queries, support = read(episode.query), model.encode(read(episode.support))
        try:
            maps.append(grcd_maps(model, queries, support, episode.support_labels))  # type: ignore[arg-type]
        except FslkitError as error:
            drawing.note(str(error))
            continue
        pictures.append(queries)
        titles += [data.val.names[n] for n in episode.classes]
    if maps:
        rows = {row: _side_by_side([one[row][:, None] for one in maps])[:, 0] for row in ROWS}
        drawing.figure = map_grid(_side_by_side(pictures), rows, "value", titles, overlay=True)
    return drawing


def eigen_cam_figure(sources: Sources, seed: int = 0) -> Drawing:
    """RR-Net's Fig. 2: BiFRN, RR-Net and the user's own methods, on the same pictures."""
    drawing = Drawing(2, "Eigen-CAM of each backbone's last map.")
    papers = list(ledger.cells("RR-Net").dataset.unique())

    def nearness(run: Saved) -> tuple:
        """To the paper's figure. A cropped copy of Dogs is further from it than the other datasets."""
        deep, easier = backbone_of(run.config) == "ResNet-12", run.dataset in ledger.EASIER_IF_CROPPED
        return run.yours, deep, run.dataset in papers, not easier, effort(run)

    rivals = [sorted(sources.runs_of(model), key=nearness, reverse=True) for model in RIVALS]
    known = [*rivals[0], *rivals[1], *(run for run in sources.runs if run.is_own_method)]
    nearest = max((run for run in known if is_at_hand(run.dataset)), key=nearness)
    data = sources.named or load_dataset(nearest.dataset, sources.profile)
    runs = [
        next((r for r in own if r.dataset == data.name), best_for(data.name, own, "airfields"))
        for own in rivals
    ]
    episode, cams, pictures = sample_episodes(data.val, query=1, seed=seed)[0], {}, []
    for run in [*runs, *sources.own_methods(data.name)]:
        if (model := opened(run, drawing)) is None:
            continue
        pictures.append(Pictures(data.val, model.backbone)(episode.query))
        try:
            cams[f"{name_of(run.config)}, {backbone_of(run.config)}"] = eigen_cam(model, pictures[-1])
            describe(drawing, data, run)
        except FslkitError as error:
            drawing.note(str(error))
    if cams:
        titles = [data.val.names[n] for n in episode.classes]
        drawing.figure = map_grid(pictures[0], cams, "scaled", titles, limits=(0, 1), overlay=True)
    target = data.name if data.name in papers else papers[0]
    if lacking := [run for run in runs if (run.dataset, backbone_of(run.config)) != (target, "ResNet-12")]:
        drawing.note("These are stand-ins. The paper has both models with ResNet-12, on its own datasets.")
        drawing.missing += [sources.reproduce(run.config["model"], "resnet12", target) for run in lacking]
    return drawing
