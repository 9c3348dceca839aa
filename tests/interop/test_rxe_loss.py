"""Between uroce and Linux's rxe, with 2% of the frames lost each way, every byte arrives."""
import pytest

from explain.lossy import assert_only_loss_and_repair, losing, totals_of_mix
from interop.sides import Uroce, assert_mix_verifies, assert_rping_validates, ports

interop = pytest.mark.interop
PINGS = 5


def daemon_of(*ends):
    return next(end.daemon for end in ends if isinstance(end, Uroce))


@pytest.mark.parametrize("size", [20000, pytest.param(65000, marks=interop)])
def test_rping_validates_every_ping(sides, tmp_path, size):
    server, client = sides()
    with losing(daemon_of(server, client), tmp_path / "capture"):
        assert_rping_validates(server, client, server.addresses["ipv4"], next(ports), size)
    assert_only_loss_and_repair(tmp_path / "capture", sends=4 * PINGS, writes=PINGS, reads=PINGS)


@pytest.mark.parametrize("recovery, steps, seed", [
    ("selective", 100, 1),
    pytest.param("selective", 600, 2, marks=interop),
    pytest.param("selective", 600, 3, marks=interop),
    pytest.param("go-back-n", 600, 4, marks=interop)])
def test_mixed_requests_move_every_byte_and_each_atomic_runs_once(sides, tmp_path, recovery, steps,
                                                                  seed):
    server, client = sides(f'port.recovery = "{recovery}"')
    with losing(daemon_of(server, client), tmp_path / "capture", seed):
        output = assert_mix_verifies(server, client, server.addresses["ipv4"], steps, seed)
    assert_only_loss_and_repair(tmp_path / "capture", **totals_of_mix(output))
