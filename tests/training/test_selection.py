import io

import numpy as np
import pytest
import torch

from frcnn_cli.evaluation.results import RESULT
from frcnn_cli.training.run_folder import Scores
from frcnn_cli.training.selection import BestWeights
from frcnn_cli.training.validation import Validation


def mean_score(earlier, images):
    return Scores(float(earlier.detections["score"][earlier.detections["image"] < images].mean()))


def validation(*scores):
    """Of four images, which score as given until the time runs out."""
    rows = [(image, 0, (1, 2, 3, 4), score) for image, score in enumerate(scores)]
    return Validation(np.mean(scores).item(), len(scores), len(scores) == 4, np.array(rows, RESULT))


@pytest.mark.parametrize(
    ("earlier", "later", "wins"),
    [
        ((1, 1, 0, 0), (0.9, 0.9), False),
        ((0, 0, 1, 1), (0.1, 0.1), True),
        ((1, 1, 0, 0), (0.6, 0.6, 0.6, 0.6), True),
        ((1, 1), (0.1, 0.1, 0.1, 0.1), True),
    ],
)
def test_like_is_compared_with_like_even_after_a_resume(earlier, later, wins):
    first, resumed = BestWeights(mean_score), BestWeights(mean_score)
    assert first.offer(1, validation(*earlier))
    torch.save(first.state_dict(), file := io.BytesIO())
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for best in (first, resumed):
        assert best.offer(2, validation(*later)) == wins
        assert best.scores == (validation(*later).whole_scores if wins else Scores(0.5))


def test_the_best_epoch_heeds_boxes_and_masks_alike():
    best = BestWeights(mean_score)
    offers = [(0.6, 0.4), (0.65, 0.3), (0.55, 0.5), (0.3, 0.6)]
    wins = [best.offer(1, validation(*[box] * 4)._replace(mask_map=mask)) for box, mask in offers]
    assert wins == [True, False, True, False] and best.scores == (0.55, 0.5)


def test_a_best_whose_detections_were_not_kept_yields_only_to_a_whole_score():
    best = BestWeights(mean_score)
    best.load_state_dict(best.state_dict() | {"best_step": 1, "best_map": 0.5})
    assert not best.offer(2, validation(1, 1)) and not best.offer(3, None)
    assert best.offer(4, validation(1, 1, 1, 0))
