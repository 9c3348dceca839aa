"""Rows for stock verbs programs: on one daemon, and between two."""
from .baselines import (bare_port, copy_ceiling, relay, tcp_bandwidth, tcp_latency, ucx,
                        veth_limit)
from .perftest import BULK, Test, loopback, two_daemons
from .rows import Row, Source, source

KERNEL_TCP = source("kernel TCP", "Gb/s", tcp_bandwidth)


def latency_rows() -> list[Row]:
    test = Test("ib_send_lat", 8)
    tcp = source("qperf tcp_lat", "mean", tcp_latency)
    bare = source("bare relay", "mean", relay, "send")
    return [Row(f"{test}, {note}", "µs", source("uroce", key, loopback, test, "auto"), baseline,
                at_most=target)
            for note, key, baseline, target in [("median", "median", tcp, 3),
                                                ("p99", "p99", tcp, None),
                                                ("limit", "mean", bare, None)]]


def loopback_rows(poll: str) -> list[Row]:
    def row(test: Test, key: str, note: str, baseline: Source | None,
            least: float | None = None, most: float | None = None) -> Row:
        unit = key if "/" in key else "µs"
        targets = (least, most) if poll == "busy" else (None, None)
        return Row(f"{test}, {poll}, {note}", unit, source("uroce", key, loopback, test, poll),
                   baseline, *targets)

    def ucx_put(key: str, size: int) -> Source:
        return source("UCX put over TCP", key, ucx, "ucp_put_bw", size)

    copies = source("two copies and CRCs", "Gb/s", copy_ceiling)
    fetch_add = source("UCX fetch-add", "mean", ucx, "ucp_fadd", 8)
    rows = []
    for test in BULK:
        rows += [row(test, "Gb/s", "to UCX", ucx_put("Gb/s", 65536), least=1.5),
                 row(test, "Gb/s", "to the ceiling", copies, least=0.7),
                 row(test, "Gb/s", "to TCP", KERNEL_TCP, least=1 if test == BULK[0] else None)]
    rows.append(row(Test("ib_write_bw", 8), "M/s", "to UCX", ucx_put("M/s", 8), least=5))
    for test in (Test("ib_read_lat", 8), Test("ib_atomic_lat", 8)):
        rows += [row(test, "mean", "mean", fetch_add, most=0.5), row(test, "p99", "p99", None)]
    rows += [row(test, key, "to shared memory",
                 source("UCX, shared memory", key, ucx, operation, test.size, True))
             for test, key, operation in [(BULK[0], "Gb/s", "ucp_put_bw"),
                                          (Test("ib_write_bw", 8), "M/s", "ucp_put_bw"),
                                          (Test("ib_atomic_lat", 8), "mean", "ucp_fadd")]]
    if poll == "busy":
        bare = source("bare relay", "mean", relay, "fetch-add")
        rows.append(row(Test("ib_atomic_lat", 8), "mean", "limit", bare))
    return rows


def host_rows() -> list[Row]:
    test = BULK[0]
    veth = source("over veth", "Gb/s", two_daemons, test, "veth")
    link = source("over --link", "Gb/s", two_daemons, test, "memif")
    bare = source("bare af_packet", "Gb/s", bare_port, "veth")
    return [Row(f"{test}, two daemons, veth", "Gb/s", veth, bare, at_least=0.7),
            Row(f"{test}, two daemons, veth, limit", "Gb/s", veth,
                source("port, copies and CRCs", "Gb/s", veth_limit)),
            Row(f"{test}, two daemons, veth, own MAC", "Gb/s",
                source("over veth", "Gb/s", two_daemons, test, "veth", True), bare),
            Row(f"{test}, two daemons, veth, to TCP", "Gb/s", veth, KERNEL_TCP),
            Row(f"{test}, two daemons, link", "Gb/s", link,
                source("bare memif", "Gb/s", bare_port, "memif")),
            Row(f"{test}, two daemons, link, to veth", "Gb/s", link, veth)]
