"""The public datasets: their cards, their downloads and their layouts."""
