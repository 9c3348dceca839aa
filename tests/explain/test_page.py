"""The page, in headless Chromium on a host with no network."""
import contextlib
import re
import struct
import subprocess
from pathlib import Path

import pytest

from explain.browser import Browser
from explain.files import CAPTURES, pcap, run, timed
from explain.talk import OUT, answer, write
from harness import UROCE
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
        assert result.returncode in (0, 1), result.stderr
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
    assert len(browser.texts(".from0")) == 12 and len(browser.texts("svg")) == 2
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
    reth, aeth = write(0)[54:70], answer(0)[54:58]
    with open(path, "wb") as file:
        file.write(pcap([]))
        for turn in range(frames // 2):
            lap, n = divmod(turn, connections)
            time = struct.pack("<II", *divmod(turn, 10**6))
            psn = struct.pack("!I", 1 << 31 | n * 5000 + lap)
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
    assert b"No findings" in run("--html", page, capture).stdout
    assert page.read_bytes() == run("--html", capture).stdout == run(capture, "--html").stdout
    assert run("--html", capture, capture).returncode == 2
    assert capture.read_bytes() == pcap([])
