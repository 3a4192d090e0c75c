"""GRCD-Net, put together as in its Fig. 1, with the variants of its Table 5."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fslkit.errors import FslkitError, check_count, check_name
from fslkit.models.backbones import Backbone
from fslkit.models.base import FewShotModel, class_means, squared_distance
from fslkit.models.grcd.grc import GRCBlock, SpatialGate
from fslkit.models.grcd.igr import IGR
from fslkit.models.grcd.pdm import PDM
from fslkit.models.grcd.start import start_as_the_backbone, start_idle, start_quietly
from fslkit.models.grcd.tokens import Tokenizer, scaled_together

VARIANTS = {"M1": (), "M2": ("grc",), "M3": ("grc", "pdm"), "M4": ("grc", "pdm", "igr")}
SETTINGS_OF = {
    "grc": ("blocks", "gate", "gate_ratio", "heads", "mlp_ratio"),
    "pdm": ("patch_depth", "alpha"),
    "igr": ("iterations", "refine", "inductive"),
}


class GRCDNet(FewShotModel):
    """A variant builds only its own parts. A branch without IGR or PDM uses Euclidean prototypes.

    `literal` takes the similarities on raw tokens, as the paper prints them: see docs/readings.md.
    """

    def __init__(
        self,
        backbone: Backbone,
        variant: str = "M4",
        blocks: int = 3,  # L
        iterations: int = 2,  # T
        patch_depth: int = 2,
        dim: int = 256,  # D
        heads: int = 4,
        mlp_ratio: int = 2,
        refine: float = 0.1,  # lambda_refine
        alpha: float = 0.5,
        tau: float = 10.0,
        gate: bool = True,
        inductive: bool = False,
        literal: bool = False,
        token_norm: bool = True,  # docs/readings.md explains these four
        start: str = "live",
        patch_norm: str = "picture",
        gate_ratio: float = 1.0,  # the width of a gate's MLP, as a share of D
    ) -> None:
        super().__init__(backbone)
        check_name("variant", variant, VARIANTS)
        check_name("start", start, ["live", "backbone", "random"])
        check_name("patch_norm", patch_norm, ["picture", "layer"])
        check_count(1, 4096, **{"gate_ratio times dim": int(gate_ratio * dim)})
        check_count(1, 64, blocks=blocks, iterations=iterations, patch_depth=patch_depth, mlp_ratio=mlp_ratio)
        check_count(4, 4096, dim=dim)
        check_count(1, dim, heads=heads)
        if dim % heads or not 0 <= alpha <= 1 or not tau > 0:
            raise FslkitError("GRCD-Net needs dim to be a multiple of heads, alpha in 0..1, and tau above 0.")
        parts, sizes = VARIANTS[variant], (dim, heads, mlp_ratio * dim)
        self.tau, self.literal, self.patch_norm = tau, literal, patch_norm
        self.detail_tokens = Tokenizer(backbone.shapes[0], dim, "grc" in parts, token_norm)
        self.global_tokens = Tokenizer(backbone.shapes[1], dim, "grc" in parts, token_norm)
        grids = (self.global_tokens.grid, self.detail_tokens.grid)
        # Gates are drawn even if they are held open, so that the other layers start the same.
        gates = [
            SpatialGate(dim, int(gate_ratio * dim), *grids) for _ in range(blocks if "grc" in parts else 0)
        ]
        rescale, norm = patch_norm == "picture", "none" if literal else patch_norm
        self.grc = nn.ModuleList(GRCBlock(*sizes, one if gate else None, rescale) for one in gates)
        self.pdm = PDM(*sizes, patch_depth, alpha, norm) if "pdm" in parts else None
        self.igr = IGR(*sizes, iterations, refine, inductive, literal) if "igr" in parts else None
        self.theta = nn.Parameter(torch.tensor(0.0))
        if start != "random":
            start_as_the_backbone(self)
        if start == "live":
            start_quietly(self)
        if start == "backbone":
            start_idle(self)

    @property
    def transductive(self) -> bool:  # type: ignore[override]
        return self.igr is not None and not self.igr.inductive

    @staticmethod
    def unused(settings: Mapping[str, Any]) -> dict[str, str]:
        variant = settings["variant"]
        check_name("variant", variant, VARIANTS)
        absent = [part for part in SETTINGS_OF if part not in VARIANTS[variant]]
        return {
            key: f"{variant} has no {part.upper()}. Set variant=M4"
            for part in absent
            for key in SETTINGS_OF[part]
        }

    def tracked(self) -> dict[str, float]:
        return {"lambda_fuse": self.theta.sigmoid().item()}

    def extract(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Algorithm 1: the two maps -> F_g [B, D] and F_p [B, M, D]."""
        x_detail, x_global = self.detail_tokens(maps[0]), self.global_tokens(maps[1])
        if not self.grc:  # with no attention a CLS token would be constant, so M1 takes the mean patch
            return x_global.mean(1), x_detail
        for block in self.grc:
            x_global, x_detail = block(x_global, x_detail)
        return x_global[:, 0], x_detail[:, 1:]

    def embed(self, maps: list[Tensor]) -> Tensor:
        """[B, 4, D]: F_g, then PDM's three means of F_p. Without PDM, [B, 2, D]: F_g and the mean patch."""
        f_g, f_p = self.extract(maps)
        local = self._mean_patch(f_p) if self.pdm is None else self.pdm.summarise(f_p)
        return torch.cat([self._norm(f_g)[:, None], local], 1)

    def vector(self, features: Tensor) -> Tensor:
        """F_g beside the mean patch."""
        return super().vector(features[:, :2])

    def branch_scores(self, support: Tensor, labels: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        """Algorithm 2: M_g and M_p, each [..., Q, N]."""
        m_g = (self.igr or self._euclidean)(support[..., 0, :], labels, query[..., 0, :])
        if self.pdm is None:
            return m_g, self._euclidean(support[..., 1, :], labels, query[..., 1, :])
        return m_g, self.pdm(support[..., 1:, :], labels, query[..., 1:, :])

    def score(self, support: Tensor, support_labels: Tensor, query: Tensor) -> Tensor:
        m_g, m_p = self.branch_scores(support, support_labels, query)
        fuse = self.theta.sigmoid()
        return self.tau * (fuse * m_g + (1 - fuse) * m_p)  # Eq. 20, with the temperature of Eq. 21

    def _norm(self, tokens: Tensor) -> Tensor:
        return tokens if self.literal else F.layer_norm(tokens, tokens.shape[-1:])

    def _mean_patch(self, f_p: Tensor) -> Tensor:
        """[B, 1, D], scaled as PDM would scale it."""
        if self.literal or self.patch_norm == "layer":
            return self._norm(f_p).mean(1, keepdim=True)
        mean = f_p.mean(1, keepdim=True)
        return scaled_together(mean, mean)

    def _euclidean(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        distance = squared_distance(query, class_means(support, labels))
        return -distance / (1 if self.literal else query.shape[-1])
