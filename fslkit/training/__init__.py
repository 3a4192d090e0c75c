"""Episodic training, for every method. Start with `algorithm`, which is GRCD-Net's Algorithm 3.

plan      a name and the user's changes -> the model, the recipe and the run's folder
engine    the device, the precision and the processes
progress  validation, the best weights, and checkpoints
trainer   `train`, which puts these together
"""
