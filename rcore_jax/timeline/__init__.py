"""From a long recording to its actions, and how right they are.

`model.open_timeline_model` chooses between the two engines, `frames` and `windows`.
"""
