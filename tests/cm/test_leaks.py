"""Connections come and go, some with a killed peer, and leave nothing in either daemon."""
from pathlib import Path

import pytest

from cm.check import PORT, connect, serve
from harness import programs, wait_until

LISTENER = f'[[mr]]\nname = "memory"\nsize = "1MiB"\n[[listen]]\nname = "door"\nport = {PORT}'


def objects(daemon):
    status = daemon.status()
    return {**status["cm"],
            **{key: len(status[key]) for key in ("qps", "clients", "listeners")},
            "shared mappings": Path(f"/proc/{daemon.pid}/maps").read_text().count("memfd:")}


def churn(near, far, static):
    """A thousand orderly connections, then six that end with a killed client or server."""
    server = None if static else serve(near)
    assert "cycles 1000 " in connect(far, "--cycles", 1000).finish(timeout=120)
    for turn in range(6):
        client = connect(far, "--stream", 60)
        client.wait_for("progress")
        if static or turn % 2 == 0:
            client.kill()
        else:
            server.kill()
            assert "disconnected peer" in client.finish()
            server = serve(near)
        wait_until(lambda: not near.status()["connections"], "the server's side to end")
    if server:
        server.terminate()
        server.finish()


@pytest.mark.parametrize("static", [False, True], ids=["program", "static listener"])
def test_a_thousand_connections_leave_no_object_descriptor_or_memory(network, static):
    daemons = [network.daemon(host, "--iface", "eth0", config=config)
               for host, config in zip(network.pair(), (LISTENER if static else "", ""))]
    descriptors = [len(programs.open_files(daemon.pid)) for daemon in daemons]
    before = [objects(daemon) for daemon in daemons]
    memory = []
    # The first round brings the heap and the packet buffers to their working size.
    for _ in range(2):
        churn(*daemons, static)
        for daemon, empty, count in zip(daemons, before, descriptors):
            wait_until(lambda: objects(daemon) == empty, lambda: f"{empty}, not {objects(daemon)}")
            wait_until(lambda: len(programs.open_files(daemon.pid)) <= count,
                       lambda: f"{count} descriptors, not {programs.open_files(daemon.pid)}")
        memory.append([daemon.heap_kib() for daemon in daemons])
    for first, second in zip(*memory):
        assert second - first < 512
