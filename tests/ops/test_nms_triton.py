import importlib.util
import os
import subprocess
import sys

import pytest
import torch

from frcnn_cli.ops.nms import grouped_nms, nms_kernel
from frcnn_cli.ops.select import PADDING_SCORE
from tests.helpers import ROOT, random_boxes


def check_kernel(device):
    torch.manual_seed(0)
    for slots, count in ((1, 5), (37, 5), (100, 300)):
        boxes, scores = random_boxes(2, 3, slots).to(device), torch.rand(2, 3, slots).to(device)
        scores[scores < 0.2] = scores[1, 1] = PADDING_SCORE
        wanted = grouped_nms(boxes, scores, 0.3, count)
        with nms_kernel("triton"):
            torch.testing.assert_close(grouped_nms(boxes, scores, 0.3, count), wanted)
    assert "frcnn_cli.ops.kernels.nms_triton" in sys.modules


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
def test_the_kernel_agrees_with_its_reference_in_the_interpreter():
    # Triton reads the setting as it loads, hence the new process.
    code = "from tests.ops.test_nms_triton import check_kernel; check_kernel('cpu')"
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)
