"""GRCD-Net (Remote Sensing 2026, 18, 1632). Equation and algorithm numbers are its own."""
