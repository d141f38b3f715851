import copy

import pytest
import torch
from torch import nn

from frcnn_cli.training.layers import widen_single_columns


@pytest.mark.parametrize("groups", [1, 64])
@pytest.mark.parametrize("kernel", [1, 3, 5])
def test_a_map_one_cell_wide_gives_the_right_gradient_in_bfloat16(kernel, groups):
    exact = nn.Conv2d(64, 64, kernel, 2, kernel // 2, groups=groups)
    widen_single_columns(halved := copy.deepcopy(exact).to(memory_format=torch.channels_last))
    features = torch.randn(4, 64, 3, 1).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu"):
        output = halved(features)
    for each in (output, wanted := exact(features)):
        each.sum().backward()
    torch.testing.assert_close(output.float(), wanted, atol=0.05, rtol=0.02)
    torch.testing.assert_close(halved.weight.grad, exact.weight.grad, atol=0.1, rtol=0.02)
