"""The page, in headless Chromium on a host with no network."""
import contextlib
import re
import struct
import subprocess
from pathlib import Path

import pytest

from explain.browser import Browser
from explain.files import CAPTURES, pcap, run, timed
from explain.talk import A_QPN, BACK, OUT, answer, write
from explain.wrappers import TUNNELS, pause
from harness import UROCE, require_tool, roce
from harness.roce import NAK_ACCESS, NAK_SEQUENCE

LAST_FINDING = "document.querySelector('.finding:last-child a')"


@pytest.fixture(scope="module")
def browser(module_network, tmp_path_factory):
    host = module_network.host()
    with contextlib.closing(Browser(host, tmp_path_factory.mktemp("profile"))) as made:
        yield made


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page for a capture. Afterwards it must have logged and fetched nothing."""
    page = tmp_path / "page.html"

    def open_page(capture):
        result = run("--html", capture)
        assert result.stdout, result.stderr
        page.write_bytes(result.stdout)
        browser.open(page)
        return page

    yield open_page
    assert browser.complaints() == []
    assert browser.requests() == [page.as_uri()]


def test_the_ladder_has_every_frame_of_the_chosen_connection(browser, show):
    show(CAPTURES / "rxe-multipacket.pcap")
    arrows = browser.texts(".arrow")
    assert len(arrows) == 23 and arrows[:3] == ["CM REQ", "CM REP", "CM RTU"]
    assert len(browser.texts(".from0")) == 12 and len(browser.texts("svg")) == 3
    browser.follow("document.querySelectorAll('nav a')[1]")
    assert browser.texts(".arrow")[0] == "SEND_FIRST psn 9129162, 1024 B"


def test_retransmissions_are_marked_and_findings_link_to_their_frames(browser, show, tmp_path):
    capture = tmp_path / "loss.pcap"
    capture.write_bytes(pcap(timed([
        write(1), write(2), answer(1, NAK_SEQUENCE), write(1), write(2), answer(2),
        write(900, qpn=0x12), answer(900, NAK_ACCESS, qpn=0x22)])))
    show(capture)
    assert browser.texts("g.resent title") == ["frame 4: PSN 1 resent", "frame 5: PSN 2 resent"]
    assert len(browser.texts(".lane.resent")) == 2
    browser.follow(LAST_FINDING)
    assert browser.texts("#ladder .chosen .arrow") == ["NAK 0x62 psn 900"]
    browser.follow("document.querySelectorAll('.finding:last-child a')[1]")
    assert browser.texts("#ladder .chosen .arrow")[0].startswith("WRITE_ONLY psn 900")


def test_each_packet_of_a_long_datagram_has_its_own_arrow(browser, show, tmp_path):
    segments = [write(psn)[42:] for psn in (*range(1, 11), 12)]
    capture = tmp_path / "long.pcap"
    capture.write_bytes(pcap(timed([OUT.frame(b"".join(segments), {"chksum": 1})])))
    show(capture)
    assert [text.split()[2] for text in browser.texts(".arrow")] == [
        f"{psn}," for psn in (*range(1, 11), 12)]
    browser.follow(LAST_FINDING)
    assert browser.texts("#ladder .chosen span")[0] == "1.11"


@pytest.fixture
def busy(tmp_path):
    """Forty Writes through ERSPAN, a millisecond apart, with a CNP and a pause after the 20th."""
    frames = [frame for psn in range(40) for frame in (write(psn, 1000), answer(psn, msn=psn + 1))]
    frames[40:40] = [BACK.frame(roce.bth(roce.CNP, A_QPN, 0, bytes(16), ackreq=0)), pause(3, 99)]
    capture = tmp_path / "busy.pcap"
    capture.write_bytes(pcap(timed(map(TUNNELS["erspan 2"], frames), step=500_000)))
    return capture


def test_a_plot_zooms_by_drag_wheel_and_button_and_the_others_follow(browser, show, busy):
    def sent():
        return [int(title.split()[3]) for title in browser.texts("g.sent title")]

    show(busy)
    assert sent() == list(range(40))
    browser.drag(browser.place("g.sent a:nth-child(11) circle", dx=-3),
                 browser.place("g.sent a:nth-child(20) circle", dx=3))
    assert sent() == list(range(10, 20))
    times = browser.texts("text.time")
    assert times[:3] == times[3:] and browser.texts(".cnps title") == []
    browser.scroll(browser.place("g.sent a:nth-child(5) circle"), -100)
    assert 14 in sent() and len(sent()) < 10
    browser.click(browser.place("#zoom-all"))
    assert len(sent()) == 40
    browser.click(browser.place("#zoom-in"))
    assert 18 <= len(sent()) <= 22


def test_a_click_opens_a_frame_with_the_fields_that_tshark_reads(browser, show, busy):
    show(busy)
    browser.click_link(browser.place("g.sent a:nth-child(4) circle"))
    assert browser.texts("#frame h2") == ["Frame 7"] and len(browser.texts("circle.ring")) == 1
    assert browser.texts("#frame caption") == [
        "Ethernet", "IPv4", "GRE", "GRE sequence", "ERSPAN II", "Ethernet", "IPv4", "UDP", "BTH",
        "RETH", "Payload", "ICRC"]
    shown = dict(zip(browser.texts("#frame th"), browser.texts("#frame td")))
    fields = {"Session": "erspan.spanid", "Source port": "udp.srcport", "TTL": "ip.ttl",
              "Opcode": "infiniband.bth.opcode", "Destination QP": "infiniband.bth.destqp",
              "PSN": "infiniband.bth.psn", "AckReq": "infiniband.bth.a", "Id": "ip.id",
              "P_Key": "infiniband.bth.p_key", "Address": "infiniband.reth.va",
              "R_Key": "infiniband.reth.r_key", "DMA length": "infiniband.reth.dmalen",
              "ICRC": "infiniband.invariant.crc"}
    read = subprocess.check_output(
        [require_tool("tshark"), "-r", busy, "-Y", "frame.number==7", "-Tfields", "-Eoccurrence=l",
         *(f"-e{field}" for field in fields.values())], text=True).replace("True", "1").split()
    assert [int(shown[name], 0) for name in fields] == [int(value, 0) for value in read]

    browser.click_link(browser.place("[data-frame=\"8\"] .arrow"))
    assert browser.texts("[data-header=AETH] td") == ["0x1f", "4"]
    assert browser.texts("#ladder .flags")[6:8] == ["AckReq", "MSN 4"]
    assert browser.texts("#overview > p")[1].startswith("From 10.0.0.2 qp 0x11: ")


def test_a_cm_message_opens_with_its_own_fields(browser, show):
    show(CAPTURES / "rxe-multipacket.pcap")
    browser.click_link(browser.place(".arrow"))
    shown = dict(zip(browser.texts("#frame th"), browser.texts("#frame td")))
    assert [shown[name] for name in ("QPN", "MTU code", "Local GID", "ACK timeout")] == [
        "0x000014", "3", "::ffff:c000:203", "19"]


def test_the_throughput_plot_has_the_rate_the_cnps_and_the_pauses(browser, show, busy):
    show(busy)
    assert browser.texts(".cnps title") == ["1 CNP"]
    assert browser.texts(".pauses title") == ["1 pause"]
    rates = sorted(float(title.removesuffix(" Mb/s")) for title in browser.texts(".rate title"))
    assert rates[len(rates) // 2] == pytest.approx(8, rel=0.1)


def test_a_file_name_stays_text(browser, show, tmp_path):
    folder = tmp_path / "<!--<script>{x}<"
    folder.mkdir()
    capture = folder / "script><img src=x onerror=console.log(1)>\".pcap"
    capture.write_bytes(pcap([]))
    show(capture)
    assert browser.texts("h1") == [str(capture)]
    assert browser.texts("img") == []


def long_capture(path, frames, connections):
    """Writes and their ACKs, cut before the ICRC. One Write in the middle is sent twice."""
    forms = [(pcap(timed([write(0, qpn=0x100 + n)]), snap=70)[32:-20],
              pcap(timed([answer(0, qpn=0x100 + n)]), snap=58)[32:-8]) for n in range(connections)]
    reth = write(0)[54:70]
    with open(path, "wb") as file:
        file.write(pcap([]))
        for turn in range(frames // 2):
            lap, n = divmod(turn, connections)
            time = struct.pack("<II", *divmod(turn, 10**6))
            psn = struct.pack("!I", 1 << 31 | n * 5000 + lap)
            aeth = struct.pack("!I", 0x1F << 24 | lap + 1)
            sent = time + forms[n][0] + psn + reth
            file.write(sent * (2 if turn == frames // 4 else 1) + time + forms[n][1] + psn + aeth)
    return path


def peak_memory(capture):
    """In KiB. It is read while the page, which is more than a pipe holds, waits to be taken: the
    figure at the exit would include what this process had before the exec."""
    with subprocess.Popen([UROCE, "explain", "--html", capture], stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.stdout.read()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def test_a_million_frames_make_a_small_page_in_little_memory(browser, show, tmp_path):
    few = long_capture(tmp_path / "few.pcap", 20_000, 4)
    many = long_capture(tmp_path / "many.pcap", 1_000_000, 4)
    assert peak_memory(many) < peak_memory(few) + 2048
    assert show(many).stat().st_size < 1_000_000
    many.unlink()
    assert browser.texts("#totals")[0].startswith("1,000,001 frames")
    assert browser.value("document.querySelectorAll('*').length") < 20_000
    browser.follow(LAST_FINDING)
    assert browser.texts("#ladder .chosen span")[0] == "500002"
    assert "not drawn" in browser.texts(".skip")[0]


def test_the_page_goes_to_a_file_if_one_is_named_but_never_over_the_capture(tmp_path):
    capture, page = tmp_path / "capture.pcap", tmp_path / "page.html"
    capture.write_bytes(pcap([]))
    assert b"none of RDMA" in run("--html", page, capture).stdout
    assert page.read_bytes() == run("--html", capture).stdout == run(capture, "--html").stdout
    assert run("--html", capture, capture).returncode == 2
    assert capture.read_bytes() == pcap([])
