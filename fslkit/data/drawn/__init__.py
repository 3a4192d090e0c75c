"""The two datasets that are drawn from a seed, with no download."""
