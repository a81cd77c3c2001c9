"""The frame model: a hidden Markov model of uncut recordings, on frozen image features.

    video → `encoder` → `features` → `context` → `hmm` → `decoding`, by `viterbi` → detections

`estimation` fits it, `training` cross-validates that, and `storage` keeps it. `model` puts the
steps together for a run. Only `encoder` computes with JAX.
"""
