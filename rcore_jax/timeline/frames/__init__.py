"""The frame model: a hidden Markov model of uncut recordings, on frozen image features.

    video → `features` → `context` → `hmm` → `decoding`, at its `pace` → detections

    frames → `live` → `features` → `online`, by the same `context`, `hmm` and `decoding` → events

    labels → `examples` → `gaps` → `alignment` → `estimation` → `hmm` → `storage`

Every export carries the files of the first two lines, so they may import no other libraries than
NumPy, OpenCV, PyAV and jaxtyping. They start from a `detector` and an image model. For a run, that
is `encoder`, which alone computes with JAX, and `model` puts the two together.

`fitting` takes the last line's steps and chooses their settings, and `training` cross-validates it.
`curves` decodes the held-out recordings at each sensitivity.
"""
