"""What bench.sv does, with cocotb 2 and Icarus Verilog. Run it with a Python that has cocotb."""
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, RisingEdge, Timer
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from uroce.embedded import ConformState, Nic

ADDR, RKEY = 0x10000, 0x1234  # The responder's defaults.


def now() -> int:
    return int(get_sim_time("ns"))


async def send_frames(dut: Any, nic: Nic) -> None:
    while True:
        frame = nic.take_frame()
        if frame is None:
            dut.s_axis_tvalid.value = 0
            await Timer(1, "us")
            await RisingEdge(dut.clk)
            continue
        dut.s_axis_tvalid.value = 1
        for count, byte in enumerate(frame, 1):
            dut.s_axis_tdata.value = byte
            dut.s_axis_tlast.value = count == len(frame)
            await RisingEdge(dut.clk)
            while not dut.s_axis_tready.value:
                await RisingEdge(dut.s_axis_tready)
                await RisingEdge(dut.clk)


async def receive_frames(dut: Any, nic: Nic) -> None:
    dut.m_axis_tready.value = 1
    while True:
        await RisingEdge(dut.m_axis_tvalid)
        frame = bytearray()
        while not frame or not dut.m_axis_tlast.value:
            await RisingEdge(dut.clk)
            frame.append(int(dut.m_axis_tdata.value))
        nic.give_frame(frame)


async def reset_responder(dut: Any, psn: int) -> None:
    await FallingEdge(dut.clk)
    dut.first_psn.value = psn
    dut.rst.value = 1
    await RisingEdge(dut.clk)
    await FallingEdge(dut.clk)
    dut.rst.value = 0


async def write_and_check(dut: Any, nic: Nic, qpn: int, title: str, offset: int) -> None:
    print("==", title)
    began, repeats = now(), nic.count("retransmitted")
    data = random.randbytes(3001)
    nic.post(qpn, "write", addr=ADDR + offset, rkey=RKEY, data=data)
    while (completion := nic.poll(qpn)) is None:
        await Timer(1, "us")
    for reason in nic.reasons():
        print(reason)
    assert completion.status == "success"
    assert bytes(int(dut.memory[offset + i].value) for i in range(len(data))) == data
    print(f"{len(data)} bytes are in its memory after {now() - began} ns. "
          f"Packets sent again: {nic.count('retransmitted') - repeats}\n")


async def run_conformance(dut: Any, nic: Nic) -> None:
    print("== The conformance cases")
    nic.conform_start(peer="10.0.0.2", qpn=0x11, peer_qpn=0x22, addr=ADDR, rkey=RKEY,
                      length="16KiB", supports="write", reset="any_psn", quiet="30us")
    while (state := nic.conform_state()) not in (ConformState.PASSED, ConformState.FAILED):
        if state is ConformState.WANTS_RESET:
            await reset_responder(dut, nic.conform_psn())
            nic.conform_resume()
        await Timer(1, "us")
    print(nic.conform_report(), end="")
    assert state is ConformState.PASSED


async def writes_land_and_the_responder_conforms(dut: Any) -> None:
    dut.s_axis_tvalid.value = 0
    Clock(dut.clk, 8, "ns", impl="gpi").start(start_high=False)
    await reset_responder(dut, 100)

    nic = Nic(ip="10.0.0.1/24", rate="1Gb/s", seed=1, clock=now)
    nic.add_neighbour(ip="10.0.0.2", mac="02:00:00:00:00:02")  # The responder has no ARP.
    qpn = nic.add_qp(qpn=0x11, peer_ip="10.0.0.2", peer_qpn=0x22, send_psn=100, timeout=5)
    cocotb.start_soon(send_frames(dut, nic))
    cocotb.start_soon(receive_frames(dut, nic))

    await write_and_check(dut, nic, qpn, "A Write", 0)
    nic.add_fault(action="drop", direction="tx", opcode="WRITE_MIDDLE", count=1)
    await write_and_check(dut, nic, qpn,
                          "Its middle packet is lost, and the responder's NAK repairs that", 4097)
    nic.add_fault(action="drop", direction="tx", opcode="WRITE_LAST", count=1)
    await write_and_check(dut, nic, qpn,
                          "Its last packet is lost, and the ACK timeout repairs that", 8194)
    await run_conformance(dut, nic)


test = cocotb.test(writes_land_and_the_responder_conforms)


def main() -> int:
    here = Path(__file__).resolve()
    runner = get_runner("icarus")
    with tempfile.TemporaryDirectory() as folder:
        runner.build(sources=[here.with_name("icrc.v"), here.with_name("write_responder.v")],
                     hdl_toplevel="write_responder", build_dir=folder)
        tests, failures = get_results(
            runner.test(test_module=here.stem, hdl_toplevel="write_responder", seed=1))
    return 0 if tests and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
