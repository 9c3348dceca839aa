"""Sends several RoCEv2 packets as one datagram, through the kernel's UDP_SEGMENT."""
import socket
import struct

from . import roce

UDP_SEGMENT, IP_MTU_DISCOVER, IP_PMTUDISC_DO = 103, 10, 2


class SegmentSender:
    """A UDP socket on a host that has the source address of `path`, on eth0."""

    def __init__(self, network, host, path):
        self.path = path
        self._is_ipv6 = ":" in path.ip
        self.header_bytes = 62 if self._is_ipv6 else 42
        host.ip("neighbour replace", path.ip, "lladdr", path.mac, "dev eth0")
        with host.entered():
            self.socket = network.enter_context(socket.socket(
                socket.AF_INET6 if self._is_ipv6 else socket.AF_INET, socket.SOCK_DGRAM))
        if not self._is_ipv6:  # With DF and no connection, the ids of each send start at 0.
            self.socket.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO)
        self.socket.bind((path.source_ip, roce.PORT))

    def frames(self, packets):
        """What a wire would carry for these results of roce.bth(), with scapy's ICRCs."""
        udp = {"sport": roce.PORT}
        return [self.path.frame(packet, udp, **({} if self._is_ipv6 else {"id": i}))
                for i, packet in enumerate(packets)]

    def send_frames(self, frames):
        segments = [frame[self.header_bytes:] for frame in frames]
        size = (socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", len(segments[0])))
        self.socket.sendmsg(segments, [size], 0, (self.path.ip, roce.PORT))

    def send(self, *packets):
        self.send_frames(self.frames(packets))


def flipped(frames, index, at):
    """The frames, with a bit of one of them changed."""
    frame = bytearray(frames[index])
    frame[at] ^= 4
    return [*frames[:index], bytes(frame), *frames[index + 1:]]
