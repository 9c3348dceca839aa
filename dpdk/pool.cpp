#include "dpdk/pool.hpp"

#include <rte_errno.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_mbuf.h>
#include <rte_udp.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#include "common/limits.hpp"
#include "dpdk/handover.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::dpdk {
namespace {

constexpr unsigned cache_per_lcore = 256;
constexpr uint16_t data_room = RTE_PKTMBUF_HEADROOM + limits::frame_bytes;
// Most payloads follow just these headers, and the kernel copies a fifth faster from the start of
// a cache line.
constexpr uint16_t headroom = RTE_PKTMBUF_HEADROOM - sizeof(rte_ether_hdr) - sizeof(rte_ipv4_hdr) -
                              sizeof(rte_udp_hdr) - wire::bth_bytes;

}  // namespace

size_t Pool::megabytes_for(unsigned buffers, unsigned xdp_ports) {
  constexpr size_t for_the_rest = 38;  // Untouched pages cost nothing.
  constexpr size_t for_xdp_port = 26;
  return for_the_rest + for_xdp_port * std::max(xdp_ports, 1U) +
         ((buffers * size_t{data_room + 1024}) >> 20);
}

Pool::Pool(unsigned buffers)
    : nic::Pool(sizeof(rte_mbuf) + headroom),
      pool_(rte_pktmbuf_pool_create("frames", buffers, cache_per_lcore, 0, data_room,
                                    SOCKET_ID_ANY)) {
  if (pool_ == nullptr) {
    throw std::runtime_error("cannot allocate " + std::to_string(buffers) +
                             " frame buffers: " + rte_strerror(rte_errno));
  }
}

Pool::~Pool() { rte_mempool_free(pool_); }

bool Pool::take(std::span<uint8_t*> data) {
  std::array<rte_mbuf*, nic::max_burst> mbufs;
  if (rte_pktmbuf_alloc_bulk(pool_, mbufs.data(), static_cast<unsigned>(data.size())) != 0) {
    return false;
  }
  for (size_t i = 0; i < data.size(); ++i) {
    note_taken(mbufs[i]);
    mbufs[i]->data_off = headroom;
    data[i] = rte_pktmbuf_mtod(mbufs[i], uint8_t*);
  }
  return true;
}

void Pool::recycle(std::span<const nic::Frame> frames, std::vector<uint8_t*>& spare) {
  const size_t had = spare.size();
  const size_t wanted = std::min(frames.size(), nic::max_burst - std::min(nic::max_burst, had));
  spare.resize(had + wanted);
  size_t kept = 0;
  for (uint8_t*& data : std::span(spare).subspan(had)) {
    auto* mbuf = static_cast<rte_mbuf*>(frames[kept].buffer);
    const bool is_plain = mbuf->pool == pool_ && mbuf->nb_segs == 1 && RTE_MBUF_DIRECT(mbuf) &&
                          rte_mbuf_refcnt_read(mbuf) == 1;
    if (!is_plain) break;
    mbuf->ol_flags = 0;
    mbuf->data_off = headroom;
    data = rte_pktmbuf_mtod(mbuf, uint8_t*);
    ++kept;
  }
  spare.resize(had + kept);
  free(frames.subspan(kept));
}

void Pool::free(std::span<const nic::Frame> frames) {
  std::array<rte_mbuf*, nic::max_burst> mbufs;
  while (!frames.empty()) {
    const size_t count = std::min(frames.size(), mbufs.size());
    for (size_t i = 0; i < count; ++i) {
      mbufs[i] = static_cast<rte_mbuf*>(frames[i].buffer);
      note_given(mbufs[i]);
    }
    rte_pktmbuf_free_bulk(mbufs.data(), static_cast<unsigned>(count));
    frames = frames.subspan(count);
  }
}

}  // namespace uroce::dpdk
