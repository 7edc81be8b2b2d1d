import pytest
import torch
from torch.fx.experimental import _config

from mask2camouflage.ops.round_trips import RoundTrips

TRIPS = {
    "upload": lambda x: x + torch.ones(4).to("meta"),
    "upload in place": lambda x: x.copy_(torch.ones(4)),
    "mask": lambda x: x[x > 0],
    "nonzero": lambda x: x.nonzero(),
}
NO_TRIPS = {
    "number": lambda x: x * 2 + torch.tensor(3.0),
    "indices on the device": lambda x: x[torch.arange(2, device="meta")],
    "the host's own work": lambda x: x * torch.ones(3).nonzero().sum().item(),
}


@pytest.mark.parametrize("name", TRIPS | NO_TRIPS)
def test_round_trips_are_told_from_other_work(name):
    x = torch.ones(4, device="meta")
    with _config.patch(meta_nonzero_assume_all_nonzero=True), RoundTrips() as watch:
        (TRIPS | NO_TRIPS)[name](x)
    assert watch.trips.total() == (name in TRIPS)


def test_views_are_no_launches():
    x = torch.ones(4, 2, device="meta")
    with RoundTrips() as watch:
        (x.T[0] + 1).relu()
    assert watch.launches == {"add": 1, "relu": 1}
