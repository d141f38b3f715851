"""The anchor generator, matcher, sampler, box coder and poolers."""
