"""A program hears of each change to the device's interface."""
import re

import pytest

from cm.check import connect, serve
from harness import built, programs, wait_until

PORT_ACTIVE, PORT_ERR, GID_CHANGE = 9, 10, 18


@pytest.fixture
def expect_events(daemons):
    """Waits until a program on the first daemon has had just these since the last call."""
    watcher = programs.start(daemons[0], built("cm-check"), "watch")
    watcher.wait_for("watching")
    expected = []

    def seen():
        return [int(number) for number in re.findall(r"^event (\d+)", watcher.output, re.MULTILINE)]

    def expect(*events):
        expected.extend(events)
        wait_until(lambda: len(seen()) >= len(expected), lambda: f"{expected}, not {seen()}")
        assert seen() == expected
    return expect


def devinfo(daemon):
    return programs.run(daemon, "ibv_devinfo", "-v")


def test_the_link_going_down_and_up_gives_port_events(daemons, expect_events):
    near, far = daemons
    far.host.ip("link set eth0 down")
    expect_events(PORT_ERR)
    assert "PORT_DOWN" in devinfo(near)
    far.host.ip("link set eth0 up")
    expect_events(PORT_ACTIVE)
    assert "PORT_ACTIVE (4)" in devinfo(near)
    wait_until(lambda: far.port()["link"] == "up", "the far end to come up")
    serve(near)
    connect(far).finish()


def test_an_address_coming_and_going_gives_gid_events(daemons, expect_events):
    near, far = daemons
    near.host.ip("address add 10.0.0.3/24 dev eth0")
    expect_events(GID_CHANGE)
    assert "::ffff:10.0.0.3" in devinfo(near)
    server = serve(near, address="10.0.0.3")
    connect(far, address="10.0.0.3").finish()
    near.host.ip("address delete 10.0.0.3/24 dev eth0")
    expect_events(GID_CHANGE)
    assert "10.0.0.3" not in devinfo(near)
    server.wait_for("ADDR_CHANGE")


def test_a_new_mtu_gives_a_port_event_and_new_connections_use_it(daemons, expect_events):
    near, far = daemons
    for daemon in daemons:
        daemon.host.ip("link set eth0 mtu 9000")
        wait_until(lambda: daemon.port()["rdma_mtu"] == 4096, "the new MTU")
    expect_events(PORT_ACTIVE)
    assert re.search(r"active_mtu:\s+4096", devinfo(near))
    serve(near)
    connect(far, "--stream", 60).wait_for("progress")
    assert [qp["mtu"] for qp in far.status()["qps"]] == [4096]
