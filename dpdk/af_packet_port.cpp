#include "dpdk/af_packet_port.hpp"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pcap/pcap.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdarg>
#include <memory>

#include "common/limits.hpp"
#include "common/pages.hpp"
#include "dpdk/kernel_link.hpp"
#include "dpdk/memlock.hpp"
#include "dpdk/packet_block.hpp"
#include "dpdk/packet_ring.hpp"
#include "dpdk/queue_watch.hpp"
#include "transport/wire/inet.hpp"

namespace {

// While one lives, its thread's calls to libc are those of the af_packet driver. Other drivers,
// such as tap's, make the same calls and need them to go through.
struct InPacketDriver {
  static inline thread_local InPacketDriver* current = nullptr;

  InPacketDriver() { current = this; }
  InPacketDriver(const InPacketDriver&) = delete;
  ~InPacketDriver() { current = nullptr; }

  int socket = -1;  // The one that the driver made meanwhile.
};

}  // namespace

// The driver always joins a fanout group, even with one queue. That makes the kernel swallow IP
// fragments before we can name them, hides which frames are outgoing, and fails when two daemons'
// group ids collide. It has no argument to turn this off, so its call ends here, which also
// tells us its socket.
extern "C" int setsockopt(int fd, int level, int name, const void* value, socklen_t size) noexcept {
  if (level == SOL_PACKET && name == PACKET_FANOUT) return 0;
  if (level == SOL_PACKET && name == PACKET_TX_RING && InPacketDriver::current != nullptr)
    InPacketDriver::current->socket = fd;
  return static_cast<int>(syscall(SYS_setsockopt, fd, level, name, value, size));
}

// Starting a port makes the driver write its idea of the MAC address and the flags to the
// interface. They are the kernel's, and without CAP_NET_ADMIN the start would fail.
extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  const bool writes = request == SIOCSIFHWADDR || request == SIOCSIFFLAGS;
  if (writes && InPacketDriver::current != nullptr) return 0;
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return static_cast<int>(syscall(SYS_ioctl, fd, request, argument));
}

namespace uroce::dpdk {
namespace {

PacketBlock packet_block() { return PacketBlock::for_pages_of(page_bytes()); }

// Keeps the host's other traffic out of the ring. The kernel has taken any VLAN tag off by now.
constexpr const char* wanted_frames =
    "arp or ether proto 0x8915 or icmp or icmp6 or udp dst port 4791"
    // IGMP's and MLD's queries.
    " or igmp[0] == 0x11 or (ip6[6] == 0 and ip6[40] == 58 and ip6[48] == 130)"
    // A datagram's first fragment. The first line has IPv4's; later ones show no port.
    " or (ip6[6] == 44 and ip6[40] == 17 and ip6[42:2] & 0xfff8 == 0 and ip6[50:2] == 4791)"
    // What looks like a BTH, by its version and P_Key, but was sent to another port.
    " or udp[8:4] & 0xfffff == 0xffff or (ip6[6] == 17 and ip6[48:4] & 0xfffff == 0xffff)";

void attach_filter(int fd) {
  constexpr int snap_length = wire::longest_datagram_frame;
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> pcap(pcap_open_dead(DLT_EN10MB, snap_length),
                                                        pcap_close);
  bpf_program program{};
  if (pcap_compile(pcap.get(), &program, wanted_frames, 1, PCAP_NETMASK_UNKNOWN) != 0) {
    throw std::runtime_error(pcap_geterr(pcap.get()));
  }
  const std::unique_ptr<bpf_program, void (*)(bpf_program*)> owner(&program, pcap_freecode);
  const sock_fprog filter{static_cast<unsigned short>(program.bf_len),
                          reinterpret_cast<sock_filter*>(program.bf_insns)};
  set_option(fd, SOL_SOCKET, SO_ATTACH_FILTER, filter, "cannot filter the packet socket");
}

class alignas(RTE_CACHE_LINE_SIZE) AfPacketQueue final : public Queue {
 public:
  AfPacketQueue(int socket, size_t slots, Pool& pool)
      : rings_(socket, slots, pool), watch_(socket) {}

  size_t receive(std::span<nic::Frame> frames) override { return rings_.receive(frames); }
  size_t transmit(std::span<const nic::Frame> frames) override {
    watch_.before_sending(frames.size());
    return rings_.send(frames);
  }
  bool refused_frame() const override { return rings_.was_refused(); }
  Waking begin_sleep(Sleeper& sleeper) override {
    const Waking waking = watch_.begin_sleep(sleeper);
    return rings_.has_leftovers() ? Waking::never : waking;
  }
  void end_sleep() override { watch_.end_sleep(); }
  bool can_wake() const override { return watch_.can_wake(); }
  uint64_t take_lost() { return rings_.take_lost(); }

 private:
  PacketRing rings_;
  QueueWatch watch_;
};

}  // namespace

void require_packet_socket(const std::string& interface) {
  const Fd probe(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (!probe && errno == EPERM) {
    throw std::runtime_error("opening " + interface +
                             " needs the privilege CAP_NET_RAW. Run as root, or inside `unshare "
                             "-Urn` with a veth pair of your own, where `uroce doctor` finds "
                             "namespaces allowed");
  }
  if (!probe) throw_errno("cannot open a packet socket");
  ifreq request = request_for(interface);
  if (ioctl(probe.get(), SIOCGIFFLAGS, &request) != 0) throw_errno("cannot read " + interface);
}

// The driver maps both rings as locked, so they shrink to what the limit allows. Linux holds the
// mapping against the limit as it is made, but does not count it afterwards, since its pages are
// the kernel's. So each port of a process gets rings of the same size.
size_t packet_ring_frames() {
  constexpr size_t wanted = 2 * PacketBlock::most_in_ring * limits::frame_bytes;
  const size_t frames =
      packet_block().frames_in_each_ring(can_lock(wanted) ? wanted : raise_memlock_limit());
  if (frames == 0) {
    throw std::runtime_error("the port's rings need locked memory, and `ulimit -l` is only " +
                             std::to_string(raise_memlock_limit() >> 10) +
                             " KiB: raise it to 8192");
  }
  return frames;
}

// With qdisc_bypass, tcpdump on this side would not see what is sent.
AfPacketPort::Probed AfPacketPort::probe(const std::string& interface) {
  require_packet_socket(interface);
  const size_t frames = packet_ring_frames();
  const std::string devargs = "net_af_packet0,iface=" + interface +
                              ",qdisc_bypass=0,framesz=" + std::to_string(limits::frame_bytes) +
                              ",blocksz=" + std::to_string(packet_block().bytes()) +
                              ",framecnt=" + std::to_string(frames);
  InPacketDriver driver;
  const uint16_t id = make_own_vdev(devargs, interface);
  return {.id = id, .socket = driver.socket, .ring_frames = frames};
}

AfPacketPort::AfPacketPort(const PortOptions& options, Pool& pool)
    : AfPacketPort(options, pool, probe(options.name)) {}

AfPacketPort::AfPacketPort(const PortOptions& options, Pool& pool, const Probed& probed)
    : EthdevPort(options, probed.id, RTE_ETHER_MTU), socket_(probed.socket) {
  queues_.push_back(std::make_unique<AfPacketQueue>(socket_, probed.ring_frames, pool));
  tune_socket(options.mac);
  claim_udp_port();
  InPacketDriver driver;
  configure(1);
  set_up_queues(1, pool.native());
  start();
}

AfPacketPort::~AfPacketPort() {
  InPacketDriver driver;
  close();
}

// With `extra_mac`, frames for that address are received too.
void AfPacketPort::tune_socket(const std::optional<Mac>& extra_mac) {
  attach_filter(socket_);
  set_option(socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1, "cannot ignore outgoing frames");
  // With room for a whole ring, senders pause less often.
  size_buffer(socket_, SO_SNDBUFFORCE, SO_SNDBUF, 8 << 20, "cannot size the send buffer");
  // Frames that are too long for a slot wait in the receive buffer, which holds what a ring does.
  size_buffer(socket_, SO_RCVBUFFORCE, SO_RCVBUF, 4 << 20, "cannot size the receive buffer");
  set_option(socket_, SOL_PACKET, PACKET_COPY_THRESH, 1, "cannot receive long datagrams");

  // Memberships end with the socket, so the interface is left as it was found.
  packet_mreq membership{};
  membership.mr_ifindex = static_cast<int>(if_nametoindex(name_.c_str()));
  membership.mr_type = PACKET_MR_ALLMULTI;
  set_option(socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, membership, "cannot receive multicast");
  if (extra_mac) {
    membership.mr_type = PACKET_MR_UNICAST;
    membership.mr_alen = ETH_ALEN;
    std::ranges::copy(extra_mac->bytes, membership.mr_address);
    set_option(socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, membership,
               "cannot add the MAC address");
  }
}

// The kernel answers UDP for a closed port with ICMP. The claim is for this interface alone. If
// the bind fails, something has the port already, which serves as well.
void AfPacketPort::claim_udp_port() {
  sockaddr_in6 any6{.sin6_family = AF_INET6, .sin6_port = htons(wire::roce_port)};
  sockaddr_in any4{.sin_family = AF_INET, .sin_port = htons(wire::roce_port)};
  udp_ = Fd(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const bool dual = static_cast<bool>(udp_);
  if (!dual) udp_ = Fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot open a UDP socket");
  sock_filter drop_all{BPF_RET | BPF_K, 0, 0, 0};
  set_option(udp_.get(), SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{1, &drop_all},
             "cannot filter UDP");
  setsockopt(udp_.get(), SOL_SOCKET, SO_BINDTODEVICE, name_.data(),
             static_cast<socklen_t>(name_.size()));
  if (dual) set_option(udp_.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0, "cannot share the UDP socket");
  const auto* address =
      dual ? reinterpret_cast<sockaddr*>(&any6) : reinterpret_cast<sockaddr*>(&any4);
  static_cast<void>(bind(udp_.get(), address, dual ? sizeof any6 : sizeof any4));
}

uint64_t AfPacketPort::take_missed() {
  int error = 0;  // Reading it clears the error that a link leaves behind when it goes down.
  socklen_t size = sizeof error;
  getsockopt(socket_, SOL_SOCKET, SO_ERROR, &error, &size);
  tpacket_stats stats{};
  size = sizeof stats;
  getsockopt(socket_, SOL_PACKET, PACKET_STATISTICS, &stats, &size);
  return stats.tp_drops + static_cast<AfPacketQueue&>(queue(0)).take_lost();
}

LinkStatus AfPacketPort::link() { return {is_link_up(id_), link_speed_mbps(udp_.get(), name_)}; }

}  // namespace uroce::dpdk
