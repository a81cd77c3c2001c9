"""The frame model: a hidden Markov model of uncut recordings, on frozen image features.

    video → `encoder` → `features` → `context` → `hmm` → `decoding`, at its `pace` → detections

    labels → `examples` → `gaps` → `alignment` → `estimation` → `hmm` → `storage`

`fitting` takes the second line's steps and chooses their settings, and `training` cross-validates
that. `model` puts the first line together for a run. Only `encoder` computes with JAX.
"""
