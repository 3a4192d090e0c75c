"""The methods. Each is `encode` (per image) and `score` (per episode): see `base`.

Shapes: B images, N classes, K shots, S support images, Q queries, M tokens, C or D channels.
A leading `...` stands for an optional batch of episodes.
"""
