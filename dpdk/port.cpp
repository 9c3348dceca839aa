#include "dpdk/port.hpp"

#include <rte_bus_vdev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <thread>

#include "common/limits.hpp"
#include "dpdk/devargs.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/handover.hpp"
#include "dpdk/memif_gate.hpp"
#include "dpdk/pci.hpp"

namespace uroce::dpdk {
namespace {

bool has_no_wire(const std::string& driver) {
  return driver == "net_memif" || driver == "net_null" || driver == "net_pcap" ||
         driver == "net_ring";
}

// rte_dev_probe() would tell secondary processes too, and so DPDK 24.11's takes only 127 bytes.
int make_vdev(const std::string& devargs) {
  const size_t comma = devargs.find(',');
  const std::string arguments = comma == std::string::npos ? "" : devargs.substr(comma + 1);
  // A name that no driver takes gives 1.
  const int result = rte_vdev_init(devargs.substr(0, comma).c_str(), arguments.c_str());
  return result > 0 ? -ENODEV : result;
}

// af_xdp lends its pool to the kernel, which takes no buffer larger than a page. The driver copies
// what we send into this pool.
rte_mempool* make_xdp_pool() {
  constexpr unsigned buffers = 6144;  // The fill and completion rings hold 2048 each.
  constexpr unsigned smallest_page = 4096;
  rte_mempool* pool = rte_mempool_create("xdp", buffers, smallest_page - RTE_MEMPOOL_ALIGN, 0,
                                         sizeof(rte_pktmbuf_pool_private), rte_pktmbuf_pool_init,
                                         nullptr, rte_pktmbuf_init, nullptr, SOCKET_ID_ANY,
                                         RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
  if (pool == nullptr) {
    throw std::runtime_error(std::string("cannot allocate af_xdp's buffers: ") +
                             rte_strerror(rte_errno));
  }
  return pool;
}

// The largest MTU that both the NIC and our buffers take.
uint32_t largest_mtu(const rte_eth_dev_info& nic) {
  return std::min<uint32_t>(
      {limits::link_mtu, nic.max_mtu, nic.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN});
}

}  // namespace

Port::Port(const PortOptions& options, Pool& pool)
    : name_(options.name), xdp_pool_(nullptr, rte_mempool_free) {
  probe(options, pool);
  configure(options, pool);
  choose_addresses(options);
  if (link_end_ && !link_end_->is_first()) {
    MemifGate::shut();
    for (int tries = 0; tries < 1000 && !is_up(); ++tries) {
      if (tries % 100 == 0) connect_link();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return;
  }
  check(rte_eth_dev_start(id_), "start");
}

Port::~Port() {
  rte_eth_dev_stop(id_);
  rte_eth_dev_close(id_);
}

// A memif client connects only as its port starts.
void Port::connect_link() {
  if (!link_end_->server_is_listening()) return;
  MemifGate::shut();
  if (std::exchange(started_, false)) rte_eth_dev_stop(id_);
  started_ = rte_eth_dev_start(id_) == 0;
  if (started_) MemifGate::open();
}

bool Port::is_up() const {
  rte_eth_link link{};
  return rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

void Port::check(int result, const char* step) const {
  if (result < 0) {
    throw std::runtime_error(std::string("cannot ") + step + " " + name_ + ": " +
                             rte_strerror(-result));
  }
}

void Port::probe(const PortOptions& options, Pool& pool) {
  if (options.kind == PortKind::iface) {
    af_packet_.emplace(options.name);
    check(make_vdev(af_packet_->devargs()), "open");
    af_packet_->attach(options.mac, pool);
  } else if (options.kind == PortKind::link) {
    link_end_ = std::make_unique<Link>(name_);
    check(make_vdev(complete_vdev(link_end_->devargs())), "open");
  } else if (options.kind == PortKind::vdev && make_vdev(complete_vdev(name_)) < 0) {
    const std::string driver = vdev_driver(name_);
    if (has_only_virtual_drivers() && std::ranges::count(virtual_drivers, driver) == 0) {
      std::string known;
      for (const std::string_view name : virtual_drivers) known.append(" ").append(name);
      throw std::invalid_argument("the portable archive's uroce has no driver for \"" + name_ +
                                  "\". It has these:" + known);
    }
    const bool privileged = driver == "tap" || driver == "af_xdp";
    throw std::invalid_argument("DPDK cannot make the device \"" + name_ +
                                "\": check the driver's name and arguments" +
                                (privileged ? ". It needs the privilege CAP_NET_ADMIN" : ""));
  }
  id_ = rte_eth_find_next(0);
  if (id_ == RTE_MAX_ETHPORTS) {
    throw std::runtime_error(options.kind == PortKind::pci
                                 ? PciDevice(name_).explain_failed_probe().text()
                                 : name_ + " is not an Ethernet device");
  }
}

void Port::configure(const PortOptions& options, Pool& pool) {
  rte_eth_dev_info info{};
  check(rte_eth_dev_info_get(id_, &info), "query");
  driver_ = info.driver_name;
  is_memif_ = driver_ == "net_memif";
  if (is_memif_ && !link_end_) {
    const std::optional<uint32_t> own = memif_client_buffer_bytes(name_);
    if (own.value_or(0) < limits::frame_bytes)
      memif_peer_ = std::make_unique<MemifPeer>(MemifPeer{MemifChains(own)});
  }

  rte_eth_conf config{};
  const uint64_t spread = info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
  // memif's peer decides how many queues there are, and a pcap device has one for each file.
  const bool many = driver_ == "net_pcap" || (options.kind == PortKind::pci && spread != 0);
  if (many) queues_ = std::min<unsigned>({options.queues, info.max_rx_queues, info.max_tx_queues});
  queues_ = std::max(queues_, 1U);
  if (queues_ > 1 && spread != 0) {
    config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    config.rx_adv_conf.rss_conf.rss_hf = spread;
  }
  config.intr_conf.rxq = driver_ == "net_tap";
  // The virtual drivers reject a large MTU, yet carry such frames.
  mtu_ = options.mtu.value_or(has_no_wire(driver_) ? limits::link_mtu : RTE_ETHER_MTU);
  if (options.kind == PortKind::pci) {
    const uint32_t most = largest_mtu(info);
    if (options.mtu && most < std::min(mtu_, limits::link_mtu)) {
      shortfalls_.push_back("takes an MTU of at most " + std::to_string(most) + ", not " +
                            std::to_string(mtu_));
    }
    mtu_ = std::min(mtu_, most);
    // Not every NIC takes a small MTU, and the lcores enforce it anyway.
    config.rxmode.mtu = std::clamp<uint32_t>(RTE_ETHER_MTU, mtu_, most);
    // Some round a buffer down to 4096 bytes, and then need two for a full frame.
    if (mtu_ > RTE_ETHER_MTU)
      config.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
  }
  if (driver_ == "net_af_xdp") {
    mtu_ = std::min(options.mtu.value_or(xdp_mtu), xdp_mtu);
    xdp_pool_.reset(make_xdp_pool());
  }
  rte_mempool* rx_pool = xdp_pool_ ? xdp_pool_.get() : pool.native();

  auto queues = static_cast<uint16_t>(queues_);
  int result = rte_eth_dev_configure(id_, queues, queues, &config);
  // A NIC may advertise more than it grants, or take only a power of two.
  while (result < 0 && options.kind == PortKind::pci && queues > 1) {
    queues_ = --queues;
    if (queues == 1) config.rxmode.mq_mode = RTE_ETH_MQ_RX_NONE;
    result = rte_eth_dev_configure(id_, queues, queues, &config);
  }
  check(result, "configure");
  if (config.rxmode.mtu > RTE_ETHER_MTU) {  // Some drivers tell the NIC only when asked this way.
    result = rte_eth_dev_set_mtu(id_, static_cast<uint16_t>(config.rxmode.mtu));
    if (result != -ENOTSUP) check(result, "set the MTU of");
  }
  uint16_t rx = descriptors;
  uint16_t tx = descriptors;
  check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &rx, &tx), "size the queues of");
  const auto node = static_cast<unsigned>(rte_eth_dev_socket_id(id_));
  for (uint16_t queue = 0; queue < queues; ++queue) {
    check(rte_eth_rx_queue_setup(id_, queue, rx, node, nullptr, rx_pool), "set up RX on");
    check(rte_eth_tx_queue_setup(id_, queue, tx, node, nullptr), "set up TX on");
  }
}

void Port::choose_addresses(const PortOptions& options) {
  rte_ether_addr own{};
  check(rte_eth_macaddr_get(id_, &own), "read the MAC address of");
  mac_ = load<Mac>(&own);
  if (af_packet_) return;
  // A tap's own address belongs to the kernel's end of it.
  if (driver_ == "net_tap") mac_.bytes[5] ^= 0x80;
  if (options.mac) {
    mac_ = *options.mac;
    auto wanted = load<rte_ether_addr>(&mac_);
    if (options.kind == PortKind::pci && rte_eth_dev_default_mac_addr_set(id_, &wanted) != 0) {
      check(rte_eth_promiscuous_enable(id_), "receive another MAC address on");
    }
  }
  // For neighbour discovery and UD groups. A driver that has no filter says ENOTSUP.
  const int result = rte_eth_allmulticast_enable(id_);
  if (result != 0 && result != -ENOTSUP && rte_eth_promiscuous_enable(id_) != 0) {
    shortfalls_.emplace_back(
        "refuses to receive all multicast, so IPv6 peers may not find it. If it is a virtual "
        "function, its host must trust it");
  }
}

LinkStatus Port::link() {
  if (const auto now = std::chrono::steady_clock::now();
      link_end_ && !link_end_->is_first() && !is_up() && now >= next_connect_) {
    next_connect_ = now + std::chrono::milliseconds(500);
    connect_link();
  }
  rte_eth_link link{};
  if (rte_eth_link_get_nowait(id_, &link) != 0) return {};
  const uint32_t speed = link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed;
  return {link.link_status == RTE_ETH_LINK_UP, af_packet_ ? af_packet_->speed_mbps() : speed};
}

uint64_t Port::take_missed() {
  if (af_packet_) return af_packet_->take_missed();
  rte_eth_stats stats{};
  if (rte_eth_stats_get(id_, &stats) != 0) return 0;
  return stats.imissed - std::exchange(missed_, stats.imissed);
}

int Port::wake_fd(unsigned queue) const {
  if (af_packet_) return af_packet_->fd();
  if (link_end_) return link_end_->bell_fd();
  if (driver_ != "net_tap") return -1;
  return rte_eth_dev_rx_intr_ctl_q_get_fd(id_, static_cast<uint16_t>(queue));
}

bool Port::has_memif_peer() const {
  const unsigned departures = MemifGate::departures();
  if (memif_peer_->departures == departures) [[likely]]
    return true;
  if (!is_up()) return false;
  memif_peer_->needs_chains = memif_peer_->chains.attach();
  memif_peer_->departures = departures;
  return true;
}

size_t Port::receive(unsigned queue, std::span<Buffer> frames) const {
  if (af_packet_) return af_packet_->rings().receive(frames);
  std::array<rte_mbuf*, Pool::max_burst> mbufs;
  const MemifGate::Pass pass(is_memif_);
  if (!pass || (memif_peer_ && !has_memif_peer())) return 0;
  size_t wanted = std::min(frames.size(), mbufs.size());
  if (memif_peer_ && memif_peer_->needs_chains)
    wanted = memif_peer_->chains.prepare_to_receive(wanted);
  const size_t count = rte_eth_rx_burst(id_, static_cast<uint16_t>(queue), mbufs.data(),
                                        static_cast<uint16_t>(wanted));
  for (size_t i = 0; i < count; ++i) {
    note_taken(mbufs[i]);
    // One that does not fit its first buffer stays cut short, and is refused as that.
    if (mbufs[i]->nb_segs > 1) [[unlikely]]
      rte_pktmbuf_linearize(mbufs[i]);
    frames[i] = {mbufs[i], rte_pktmbuf_mtod(mbufs[i], uint8_t*), mbufs[i]->data_len};
  }
  return count;
}

size_t Port::transmit(unsigned queue, std::span<const Buffer> frames) const {
  if (af_packet_) return af_packet_->rings().send(frames);
  std::array<rte_mbuf*, Pool::max_burst> mbufs;
  const MemifGate::Pass pass(is_memif_);
  if (!pass || (memif_peer_ && !has_memif_peer())) return 0;
  size_t count = std::min(frames.size(), mbufs.size());
  if (memif_peer_ && memif_peer_->needs_chains)
    count = memif_peer_->chains.prepare_to_send(frames.first(count));
  if (count == 0) return 0;  // DPDK 24.11's memif driver reads the first mbuf all the same.
  for (size_t i = 0; i < count; ++i) {
    mbufs[i] = frames[i].mbuf;
    mbufs[i]->pkt_len = frames[i].length;
    mbufs[i]->data_len = static_cast<uint16_t>(frames[i].length);
    note_given(mbufs[i]);
  }
  return rte_eth_tx_burst(id_, static_cast<uint16_t>(queue), mbufs.data(),
                          static_cast<uint16_t>(count));
}

}  // namespace uroce::dpdk
