#include "dpdk/udp_port.hpp"

#include <net/if_arp.h>
#include <rte_ether.h>
#include <sys/ioctl.h>

#include "common/limits.hpp"
#include "dpdk/kernel_link.hpp"
#include "dpdk/queue_watch.hpp"
#include "dpdk/udp_receiver.hpp"
#include "dpdk/udp_sender.hpp"

namespace uroce::dpdk {
namespace {

class alignas(RTE_CACHE_LINE_SIZE) UdpQueue final : public Queue {
 public:
  UdpQueue(const UdpSocket& socket, std::atomic<bool>& is_new_socket, const Mac& mac, Pool& pool,
           const wire::CrcWay& crc)
      : pool_(pool),
        is_new_socket_(is_new_socket),
        receiver_(socket, mac, pool, crc, report),
        sender_(socket, crc, report),
        watch_(socket.fd()) {}

  size_t receive(std::span<nic::Frame> frames) override { return receiver_.receive(frames); }
  size_t transmit(std::span<const nic::Frame> frames) override {
    const size_t taken = sender_.send(frames);
    pool_.free(frames.first(taken));
    return taken;
  }
  bool refused_frame() const override { return sender_.was_refused(); }
  size_t bursts_at_once() const override { return UdpSender::most_frames / nic::max_burst; }
  bool is_socket() const override { return true; }
  Waking begin_sleep(Sleeper& sleeper) override {
    if (is_new_socket_.load() && is_new_socket_.exchange(false)) watch_.start_anew();
    const Waking waking = watch_.begin_sleep(sleeper);
    return receiver_.holds_frames() ? Waking::never : waking;
  }
  void end_sleep() override { watch_.end_sleep(); }
  bool can_wake() const override { return watch_.can_wake(); }

 private:
  Pool& pool_;
  std::atomic<bool>& is_new_socket_;
  UdpReceiver receiver_;
  UdpSender sender_;
  QueueWatch watch_;
};

// The device's GUID comes from it, so an interface that has none gets one at random.
Mac mac_for(int socket, const std::string& interface) {
  ifreq request = request_for(interface);
  if (ioctl(socket, SIOCGIFHWADDR, &request) == 0 && request.ifr_hwaddr.sa_family == ARPHRD_ETHER)
    return load<Mac>(request.ifr_hwaddr.sa_data);
  Mac mac;
  rte_eth_random_addr(mac.bytes.data());
  return mac;
}

}  // namespace

UdpPort::UdpPort(const PortOptions& options, Pool& pool, const wire::CrcWay& crc)
    : interface_(options.name),
      buffer_(options.socket_buffer.value_or(UdpSocket::wanted_buffer)),
      interface_index_(if_nametoindex(interface_.c_str())),
      socket_(interface_, buffer_),
      mac_(mac_for(socket_.fd(), interface_)),
      queue_(std::make_unique<UdpQueue>(socket_, is_new_socket_, mac_, pool, crc)) {
  try {
    socket_.bind();
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::address_in_use) throw;
    throw std::runtime_error(port_4791_is_taken(interface_).text());
  }
}

uint32_t UdpPort::mtu() const { return limits::link_mtu; }

// A VPN makes its interface anew when it restarts, and that needs a new socket. The link is then
// down for one reading, so that the lcore is woken by the change, and watches the new socket.
LinkStatus UdpPort::link() {
  const unsigned index = if_nametoindex(interface_.c_str());
  const bool is_same = index == interface_index_;
  if (!is_same && index != 0) {
    try {
      const UdpSocket fresh(interface_, buffer_);
      fresh.bind();
      socket_.become(fresh);
      interface_index_ = index;
      drops_ = 0;
      is_new_socket_ = true;
    } catch (const std::system_error&) {  // It stays down until a later reading succeeds.
    }
  }
  return {is_same, link_speed_mbps(socket_.fd(), interface_)};
}

uint64_t UdpPort::take_missed() {
  const uint32_t drops = socket_.drops();
  return drops - std::exchange(drops_, drops);
}

Obstacle port_4791_is_taken(const std::string& interface) {
  return {"Another socket has UDP port 4791 on " + interface +
              ": that of another uroce daemon, or of the kernel's rxe.",
          "stop that daemon, or remove rxe's devices and unload its module.",
          {"modprobe -r rdma_rxe"}};
}

}  // namespace uroce::dpdk
