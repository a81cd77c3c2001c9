"""Towers and heads, as Flax Linen modules.

Axes: B clips, T frames, R pixels a side, N tokens, D channels, V verbs, O objects, C classes.
"""
