#include "tests/sim/rig/program.hpp"

#include <stdexcept>

namespace uroce::rig {

void insist(const Objection& refusal, const char* what) {
  if (refusal) throw std::logic_error(std::string(what) + ": " + describe(refusal->reason).id);
}

mr::Region& Program::add_region(uint64_t address, uint64_t length, Access access,
                                mr::Memory* space) {
  mr::Region& region = regions_.emplace_back();
  const mr::Place place{space != nullptr ? space : &memory, address};
  static_cast<mr::Grant&>(region) = {new_key(), default_pd, access, address, length, place};
  keys.add(region);
  return region;
}

mr::MemoryWindow& Program::add_window(mr::MemoryWindow::Type type) {
  mr::MemoryWindow& window = windows_.emplace_back(mr::MemoryWindow{{new_key(), default_pd}, type});
  keys.add(window);
  return window;
}

Qp& Program::add_qp(const QpOptions& options) {
  const Qpn qpn{number << 8 | static_cast<uint32_t>(qps_.size())};
  Qp& qp = qps_.emplace_back(options, qpn, keys, addresses);
  engine_for(qpn).add(qp.endpoint);
  return qp;
}

void Program::bring_up(Qp& qp, const qp::Attributes& attributes, const wire::Path& path,
                       QpState state) {
  using namespace qp::attr;
  const QpType type = qp.endpoint.qp.type;
  const auto step = [&](QpState to, uint32_t all, uint32_t connected, uint32_t reliable) {
    if (to > state || to <= qp.state()) return;
    const uint32_t mask =
        all | (type != QpType::ud ? connected : 0) | (is_reliable(type) ? reliable : 0);
    move(qp, to, mask, attributes, path);
  };
  step(QpState::init, pkey_index | port | (type == QpType::ud ? qkey : 0), access, 0);
  step(QpState::rtr, 0, address | path_mtu | dest_qpn | rq_psn, max_dest_rd_atomic | min_rnr_timer);
  step(QpState::rts, sq_psn, 0, timeout | retry_count | rnr_retry | max_rd_atomic);
}

void Program::move(Qp& qp, QpState state, uint32_t mask, const qp::Attributes& attributes,
                   const wire::Path& path) {
  insist(
      engine_for(qp.qpn()).modify(qp.endpoint, {mask | qp::attr::state, state, attributes, path}),
      "Modify QP");
}

uint64_t Program::post(Qp& qp, const Wr& wr) {
  const uint64_t id = qp.enqueue(wr);
  engine_for(qp.qpn()).doorbell(qp.endpoint);
  return id;
}

}  // namespace uroce::rig
