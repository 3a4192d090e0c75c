"""Residual Feature Similarity and Reconstruction (Eq. 5-9)."""

from torch import Tensor

from fslkit.models.bifrn import MutualReconstruction


class RFSR(MutualReconstruction):
    """BiFRN's two reconstructions (Eq. 5-6), with the original tokens X as weights on the error."""

    def error(self, residual: Tensor, tokens: Tensor) -> Tensor:
        """Eq. 7-9: |V * X - V_hat * X|^2 for each token."""
        return super().error(residual * tokens, tokens)
