import copy
from contextlib import contextmanager

import pytest
import torch

from frcnn_cli.training.optimiser import SGD_MOMENTUM, build_optimiser
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.torch_state import borrowed_torch_state


@pytest.fixture
def fresh_memory_is_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_sgd_is_right_after_the_scaler_skips_its_first_step(fresh_memory_is_nan):
    layer, inputs = torch.nn.Linear(8, 8), torch.randn(4, 8)
    plain = copy.deepcopy(layer)
    ours = build_optimiser(layer, Recipe(optimiser="sgd", weight_decay=0))
    reference = torch.optim.SGD(plain.parameters(), ours.defaults["lr"], SGD_MOMENTUM)
    scaler = torch.amp.GradScaler("cpu")
    for factor in (torch.inf, 1, 1):
        scaler.scale(layer(inputs).square().sum() * factor).backward()
        scaler.step(ours)
        scaler.update()
        ours.zero_grad()
    for _ in range(2):
        plain(inputs).square().sum().backward()
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(layer.state_dict(), plain.state_dict())


def test_the_chosen_gpu_is_the_current_one_while_training(monkeypatch):
    current = [torch.device("cuda:0")]

    @contextmanager
    def select(device):
        current.append(device)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", select)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: None)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: None)
    with borrowed_torch_state(torch.device("cuda:1")):
        assert current[-1].index == 1
    assert current[-1].index == 0


def test_mps_gets_its_random_state_back(monkeypatch):
    restored = []
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: "before")
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: restored.append(state))
    with borrowed_torch_state(torch.device("mps")):
        assert not restored
    assert restored == ["before"]
