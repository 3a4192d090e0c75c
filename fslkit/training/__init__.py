"""Episodic training, for every method. Start with `loop`, which is all of GRCD-Net's Algorithm 3.

Beside it:

trainer      `train`, which puts the others together
plan         a name and the user's changes -> the model and the recipe
feed         the episodes, loaded here, by spare cores, or with `on_device` by a GPU
hardware     the device, the precision, the processes and the memory
reuse        which folder a run has, and whether what it holds is that very run
checkpoints  what is written there, so that the run can go on
log          the progress, for a person and for a program
"""
