"""Tools for your own pictures."""
