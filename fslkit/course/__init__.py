"""What the notebooks need: the lesson helper, hand-outs and the runner."""
