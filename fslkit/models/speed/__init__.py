"""Faster ways to compute the same values. Nothing here is part of a method, so a reader can pass over it.

blocks     Conv-4's first block on a large episode
narrow     FEAM, whose maps are large and have few channels
attention  BiFRN's reconstructions

tests/models/test_speed.py holds each equal to its plain form.
"""
