"""All of `quick`: a linear probe on frozen towers.

`tower` and `action_tower` run the pretrained models. `blocks/` turn their `tokens` into a
dictionary of named features, which is cached, and `head` scores pairs from it. `regression` fits
the head in closed form, with the weights that `selection` chooses.
"""
