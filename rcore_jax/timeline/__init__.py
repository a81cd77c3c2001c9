"""From a long recording to its actions, and how right they are.

`model.open_timeline_model` chooses between the two engines, `frames` and `windows`.
`matching` sets a timeline beside its labels. From that, `scoring` takes the figures of papers, and
`events` the misses and false alarms.
"""
