"""Starts captures, and reads them back: by hand for speed, or as tshark sees them."""
import signal
import struct
import subprocess
from dataclasses import dataclass

from harness import require_tool, roce

INBOUND, OUTBOUND = 1, 2
STATISTICS, PACKET = 5, 6
COMMENT, FLAGS, DROP_COUNT, OS_DROP = 1, 2, 4, 7


def start(daemon, path, *flags, **options):
    process = daemon.spawn("capture", "-w", path, *flags, **options)
    process.wait_for("uroce: capturing")
    return process


def stop(process):
    process.send_signal(signal.SIGINT)
    return process.finish()


@dataclass
class Captured:
    data: bytes
    length: int
    nanoseconds: int
    direction: int
    comment: str
    missed_before: int

    @property
    def roce(self):
        return roce.parse(self.data)


def _blocks(data):
    """The type and body of each. The file must end where a block does."""
    at = 0
    while at < len(data):
        kind, length = struct.unpack_from("<II", data, at)
        assert length % 4 == 0 and struct.unpack_from("<I", data, at + length - 4) == (length,)
        yield kind, data[at + 8:at + length - 4]
        at += length


def _options(data):
    options = {}
    while data:
        code, length = struct.unpack_from("<HH", data)
        options[code], data = data[4:4 + length], data[4 + length + -length % 4:]
    return options


def _number(options, code):
    return int.from_bytes(options.get(code, b""), "little")


def frames(path):
    found = []
    for kind, body in _blocks(path.read_bytes()):
        if kind == PACKET:
            _, high, low, kept, length = struct.unpack_from("<5I", body)
            options = _options(body[20 + kept + -kept % 4:])
            found.append(Captured(body[20:20 + kept], length, high << 32 | low,
                                  _number(options, FLAGS), options.get(COMMENT, b"").decode(),
                                  _number(options, DROP_COUNT)))
    return found


def roce_frames(path):
    """Without what the kernels say to each other."""
    return [frame for frame in frames(path) if frame.roce]


def missed(path):
    """As the closing block has it."""
    *_, (kind, body) = _blocks(path.read_bytes())
    assert kind == STATISTICS
    return _number(_options(body[12:]), OS_DROP)


def tshark_fields(path, *fields):
    """A row for each RoCE frame."""
    command = [require_tool("tshark"), "-n", "-r", path, "-Y", "infiniband", "-T", "fields",
               *(f"-e{field}" for field in fields)]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return [line.split("\t") for line in output.splitlines()]
