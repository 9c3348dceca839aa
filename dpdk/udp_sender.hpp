// Sends frames through a UDP socket. Neighbours that go one way and have one length leave as
// segments of one datagram, which the kernel or the NIC cuts up again.
#pragma once

#include <span>

#include "dpdk/udp_socket.hpp"
#include "nic/frame.hpp"
#include "transport/wire/crc.hpp"

namespace uroce::dpdk {

class UdpSender {
 public:
  static constexpr size_t most_frames = 4 * nic::max_burst;  // For one send().

  UdpSender(const UdpSocket& socket, const wire::CrcWay& crc, const UdpSocket::Report& report)
      : socket_(socket), crc_(crc), report_(report) {}

  // Returns how many of the frames it is done with: they have left, or their loss is reported. They
  // are RoCEv2 with no VLAN tag.
  size_t send(std::span<const nic::Frame> frames);
  // The last send() stopped, and not for want of room: the interface drops the next frame.
  bool was_refused() const { return refused_; }

 private:
  struct Envelope {
    SocketAddress to;
    alignas(cmsghdr) std::array<uint8_t, 128> control;
  };

  void seal(const nic::Frame& frame, uint16_t id) const;
  void prepare(size_t index, std::span<const nic::Frame> run, iovec* segments);
  int send_prepared(unsigned count);
  void report_failure(const nic::Frame& frame, int error) const;

  const UdpSocket& socket_;
  const wire::CrcWay crc_;
  const UdpSocket::Report& report_;
  std::array<mmsghdr, 16> messages_{};
  std::array<Envelope, 16> envelopes_{};
  std::array<iovec, most_frames> segments_{};
  bool can_segment_ = true;
  bool refused_ = false;
};

}  // namespace uroce::dpdk
