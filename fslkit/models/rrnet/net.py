"""RR-Net, put together as in its Fig. 3."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from fslkit.errors import check_count
from fslkit.models.backbones import Backbone
from fslkit.models.base import to_tokens
from fslkit.models.bifrn import BiFRN
from fslkit.models.rrnet.casa import CASA
from fslkit.models.rrnet.feam import FEAM
from fslkit.models.rrnet.iaff import IAFF
from fslkit.models.rrnet.rfsr import RFSR
from fslkit.models.speed.narrow import fast_feam


class RRNet(BiFRN):
    """BiFRN plus three modules. With all three off it is BiFRN. `sigmoid` takes Eq. 3 at its word."""

    def __init__(
        self,
        backbone: Backbone,
        feam: bool = True,
        casa: bool = True,
        rfsr: bool = True,
        feam_width: int = 8,
        sigmoid: bool = False,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(backbone, dropout)
        check_count(3, 256, feam_width=feam_width)
        channels = backbone.shapes[-1][0]
        self.fsrm.sigmoid = sigmoid
        self.feam = FEAM(feam_width) if feam else None
        self.casa = CASA(channels) if casa else None
        self.iaff = IAFF(channels) if casa else None
        if casa:  # iAFF starts by halving the tokens, and RFSR's error goes with their fourth power
            nn.init.constant_(self.fsrm.norm_out.weight, 2.0)
        if rfsr:  # the same starting weights as without it, so that an ablation changes one thing
            weights, self.fmrm = self.fmrm.state_dict(), RFSR(channels, dropout)
            self.fmrm.load_state_dict(weights)
        self.cacheable = not feam

    @staticmethod
    def unused(settings: Mapping[str, Any]) -> dict[str, str]:
        return {} if settings["feam"] else {"feam_width": "FEAM is off. Set feam=true"}

    def encode(self, images: Tensor) -> Tensor:
        return super().encode(images if self.feam is None else fast_feam(self.feam, images))

    def embed(self, maps: list[Tensor]) -> Tensor:
        """The Feature Refinement Module: CASA beside self-reconstruction, fused by iAFF. [B, M, C]."""
        tokens = super().embed(maps)
        if self.casa is None or self.iaff is None:
            return tokens
        return to_tokens(self.iaff(self.casa(maps[-1]), tokens.mT.reshape(maps[-1].shape)))
