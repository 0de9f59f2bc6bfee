import pytest


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def modules():
    import pynorm.torch

    return pynorm.torch


@pytest.fixture
def ran(schedules):
    """A function that gives which of "norm" and "gradient" have run since it was last called."""
    return lambda: {name.split()[0] for name in schedules()} & {"norm", "gradient"}


@pytest.fixture
def network(torch):
    nn = torch.nn
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.Sequential(nn.InstanceNorm2d(8, affine=True), nn.LayerNorm(6), nn.Tanh(), nn.RMSNorm(6)),
    )
