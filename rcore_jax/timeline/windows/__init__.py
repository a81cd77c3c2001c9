"""The window model: a classifier of cut clips, run along a recording.

`candidates` proposes windows, `scanning` has them classified, and `tiling` chooses those that make
up the timeline. `model` puts the steps together for a run.
"""
