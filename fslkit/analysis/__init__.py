"""Questions about models: comparisons, ablations, saliency and the published tables."""
