"""Rows for `--udp` between two hosts, beside `--iface` and kernel TCP on the same kind of link."""
from .baselines import tcp_between_hosts
from .lab import HOST_ADDRESSES, Figures, Lab
from .perftest import BULK, between
from .rows import Row, source

WRITES = BULK[0]
TIMES_IFACE = {1500: 5, 4200: 2.5}  # The target, by link MTU.
USUAL_BUFFER = "port.socket_buffer = 212992"  # Half of what Linux's default settings allow.


def between_hosts(lab: Lab, port: str, mtu: int, config: str = "") -> Figures:
    with (lab.two_hosts(mtu) as (near, far),
          lab.daemon(port, "eth0", config=config, place=near) as server,
          lab.daemon(port, "eth0", config=config, place=far) as client):
        return between(lab, WRITES, server, client, address=HOST_ADDRESSES[0])


def udp_rows() -> list[Row]:
    rows = []
    for mtu, target in TIMES_IFACE.items():
        name = f"{WRITES}, udp, {mtu}"
        udp = source("--udp", "Gb/s", between_hosts, "--udp", mtu)
        rows += [Row(f"{name}, to iface", "Gb/s", udp,
                     source("--iface", "Gb/s", between_hosts, "--iface", mtu), at_least=target),
                 Row(f"{name}, to TCP", "Gb/s", udp,
                     source("kernel TCP", "Gb/s", tcp_between_hosts, mtu), at_least=0.5),
                 Row(f"{name}, small buffers", "Gb/s",
                     source("--udp", "Gb/s", between_hosts, "--udp", mtu, USUAL_BUFFER), udp)]
    return rows
