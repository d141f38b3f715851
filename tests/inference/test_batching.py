import time

import numpy as np
import pytest
import torch

from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.batching import Batcher
from frcnn_cli.inference.backends.torch_backend import TorchBackend
from frcnn_cli.models.io.model_file import load_any
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.parallel import ordered_map
from tests.helpers import ASTRONAUT, CAT, pixels_of


def test_callers_get_their_own_answers_from_batches_of_one_key():
    batches = []

    def serve(items):
        batches.append(items)
        time.sleep(0.005)
        return [-item for item in items]

    batcher = Batcher(serve, most=4)
    answers = ordered_map(lambda item: batcher(item % 2, item), range(100), workers=16)
    assert list(answers) == [-item for item in range(100)]
    assert max(map(len, batches)) == 4
    assert all(len({item % 2 for item in batch}) == 1 for batch in batches)


def test_a_failure_reaches_every_caller():
    batcher = Batcher(lambda _: 1 / 0, most=4)
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda item: batcher(0, item), range(20), workers=8))


def test_a_result_does_not_depend_on_its_batch():
    backend = TorchBackend(*load_any(locate(None)), torch.device("cpu"), batch_size=4)
    # The first two sizes pad to one shape.
    sizes = [(400, 300), (390, 300), (200, 300)]
    images = [pixels_of(path, size)[None] for path in (CAT, ASTRONAUT) for size in sizes]
    together = list(ordered_map(backend.run, images, workers=6))
    for image, outputs in zip(images, together, strict=True):
        assert compare(backend.run(image), outputs).share == 1
    assert np.all([outputs["counts"] > 0 for outputs in together])
