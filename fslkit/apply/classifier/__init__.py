"""The classifier: it learns from a few examples, and labels pictures. Start reading at `learner.py`."""
