"""What one part of a model can need of the others."""

import enum


class Need(enum.Enum):
    """What a loss term needs, and a head, a tower or the mixing gives."""

    VERB_ENCODER = "a head with a verb encoder, such as c2c"
    CONDITIONALS = "a head with conditional scores, such as c2c"
    EVERY_PAIR = "a head that scores unseen pairs too"
    FURTHER_COMPONENTS = "a head that classifies targets and tools, such as linear"
    SEVERAL_FRAMES = "data.frames of 2 or more"
    FRAME_FEATURES = "a feature for each frame, but this tower gives one for the whole clip"
    BLOCKS = "the features of the tower `change`"
    DONOR_VERB = "cpr.mixing.mode=cutmix"
    OWN_VERB = "mixed clips that keep their own verb, which cutmix's do not"
