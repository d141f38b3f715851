"""How unsure a model is of an image."""

import numpy as np

from frcnn_cli.detections import Detections
from frcnn_cli.inference.suppression import suppress

LEAST_SCORE = 0.05


def expected_mistakes(candidates: Detections) -> float:
    """The false and missed boxes to expect at a threshold of a half, were scores probabilities.

    An object that the model cannot name has a middling score under its best class, and counts.
    """
    scores = suppress(candidates[candidates.scores >= LEAST_SCORE]).scores
    return round(float(np.minimum(scores, 1 - scores).sum()), 3)
