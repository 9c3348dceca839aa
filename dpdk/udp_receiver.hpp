// Reads a UDP socket, cuts up the datagrams that the kernel has merged, and makes a whole frame of
// each again. The ICRC is checked as the bytes are copied.
#pragma once

#include "dpdk/udp_socket.hpp"
#include "nic/pool.hpp"
#include "transport/wire/crc.hpp"
#include "transport/wire/route.hpp"

namespace uroce::dpdk {

// A socket does not show MAC addresses, so this one stands for every neighbour.
constexpr Mac any_neighbour{{2, 0, 0, 0, 0, 0}};

class UdpReceiver {
 public:
  UdpReceiver(const UdpSocket& socket, const Mac& own_mac, nic::Pool& pool, const wire::CrcWay& crc,
              const UdpSocket::Report& report);

  // Returns how many frames it has made. Without buffers they wait.
  size_t receive(std::span<nic::Frame> frames);
  // It has read more than it has given out, and the socket will not announce that.
  bool holds_frames() const { return next_ != count_; }

 private:
  static constexpr size_t slots = 32;
  static constexpr size_t slot_bytes = 64 << 10;

  struct Slot {
    SocketAddress source;
    iovec bytes;
    alignas(cmsghdr) std::array<uint8_t, 256> control;
  };

  bool read(size_t frames_wanted);
  void open_next();
  size_t cut(std::span<nic::Frame> frames);
  nic::Frame frame_of(Bytes segment, uint8_t* buffer);

  const UdpSocket& socket_;
  const Mac own_mac_;
  nic::Pool& pool_;
  const wire::CrcWay crc_;
  const UdpSocket::Report& report_;
  Mapping memory_{slots * slot_bytes};
  std::array<Slot, slots> slots_{};
  std::array<mmsghdr, slots> messages_{};
  size_t count_ = 0;  // The slots that the last read filled,
  size_t next_ = 0;   // and the one that is being cut up.

  // Of that one.
  wire::Path path_;
  Bytes left_;
  size_t segment_bytes_ = 0;
  size_t segments_ = 1;
  uint16_t likely_id_ = 0;
};

}  // namespace uroce::dpdk
