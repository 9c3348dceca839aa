// A host with one QP of each kind, and memory of which only the middle is registered.
#pragma once

#include "tests/fuzz/input.hpp"
#include "tests/sim/rig/host.hpp"
#include "tests/sim/rig/pager.hpp"

namespace uroce::fuzz {

template <class Host>
struct DeviceOn {
  static constexpr uint64_t base = 4096;
  static constexpr uint32_t region_bytes = 4 * 4096;
  static constexpr uint32_t mtu = 256;
  static constexpr size_t verbs_qps = 6;  // The one after them is static.

  // Each QP is connected to its counterpart on host `peer`. `rest` is for making the Host.
  template <class... Rest>
  DeviceOn(unsigned number, unsigned peer, Rest&... rest)
      : host(number, 2 * base + region_bytes, rest...) {
    host.memory.unmap(base + region_bytes - 1);
    host.addresses[0] = {rig::default_pd, wire::Route(rig::path_between(number, peer))};
    constexpr qp::Leniency lenient{true, true, true, true, true};
    for (const rig::QpOptions& options : std::initializer_list<rig::QpOptions>{
             {.depth = 7},
             {.depth = 7, .srq = &srq},
             {.type = QpType::uc, .depth = 7},
             {.type = QpType::ud, .depth = 7},
             {.type = QpType::xrc_send, .depth = 7},
             {.type = QpType::xrc_receive, .depth = 7, .srq = &srq},
             {.depth = 0, .leniency = lenient}}) {
      rig::Qp& qp = *qps.emplace_back(&host.add_qp(options));
      qp::Attributes attributes = rig::default_attributes;
      attributes.mtu = mtu;
      attributes.retry_count = attributes.rnr_retry = attributes.max_dest_rd_atomic = 2;
      attributes.max_rd_atomic = 2;
      // The two XRC QPs differ in the last bit of their numbers.
      attributes.dest_qpn =
          Qpn{peer << 8 | ((raw(qp.qpn()) & 0xff) ^ (is_xrc(options.type) ? 1 : 0))};
      host.bring_up(qp, attributes, rig::path_between(number, peer));
    }
  }

  Sge sge(Input& in) const {
    return {in.mostly(base + 64 * in.byte()), in.mostly(uint32_t{in.byte()} * 5),
            in.mostly(in.below(4) == 3 ? paged_key : key)};
  }

  void tend_pages(Input& in) {
    pager.fails_to_persist = in.below(8) == 7;
    if (in.below(8) == 7) pager.evict(0, base + 64 * in.byte());
    pager.run(Time{});
  }

  void check_guards() const {
    const rig::Buffer zeros(base);
    require(
        host.memory.get(0, base) == zeros && host.memory.get(base + region_bytes, base) == zeros,
        "nothing is written outside the region");
  }

  rig::Rq srq{7};
  Host host;
  Rkey key = host.add_region(base, region_bytes).key;
  rig::Pager pager{host};
  Rkey paged_key = pager.add_region(base, region_bytes).key;
  Rkey window = host.add_window(mr::MemoryWindow::Type::two).key;
  std::vector<rig::Qp*> qps;
};

using Device = DeviceOn<rig::Host>;

}  // namespace uroce::fuzz
