#include "emulator/targets/static_qps.hpp"

#include <fmt/format.h>

namespace uroce::emulator {

StaticQps::StaticQps(EventLoop& loop, NicHost& host, StaticRegions& regions,
                     const std::vector<QpConfig>& configs)
    : host_(host), regions_(regions), bell_(loop), timer_(loop) {
  for (const QpConfig& config : configs)
    qps_[config.qpn] = std::make_shared<StaticQp>(host, regions, bell_, config, next_lcore());
  // Nothing above may throw once an lcore can see a QP.
  for (const auto& [qpn, qp] : qps_) {
    host.nic().directory().claim(qpn, qp->lcore());
    qp->start({});
  }
}

const QpConfig& StaticQps::add(QpConfig config, Callback done) {
  nic::QpDirectory& directory = host_.nic().directory();
  const unsigned lcore = next_lcore();
  if (config.qpn == Qpn{}) {
    const std::optional<Qpn> chosen = directory.claim_any(lcore);
    if (!chosen) throw std::runtime_error("every QP number is in use");
    directory.release(config.qpn = *chosen);
    if (!config.fields.contains("peer_qpn")) config.attributes.dest_qpn = config.qpn;
  } else if (directory.pipeline_of(config.qpn)) {
    throw UsageError(config.origin, fmt::format("qpn {:#x} is in use; `uroce status` lists the QPs",
                                                raw(config.qpn)));
  }
  const auto qp = std::make_shared<StaticQp>(host_, regions_, bell_, std::move(config), lcore);
  qps_[qp->config().qpn] = qp;
  directory.claim(qp->config().qpn, lcore);
  qp->start(std::move(done));
  if (qp->has_metadata()) follow_psns();
  return qp->config();
}

void StaticQps::remove(Qpn qpn, Callback done) {
  const std::shared_ptr<StaticQp> qp = qps_.extract(qpn).mapped();
  std::erase(with_metadata_, qp);
  qp->end([this, qpn, done = std::move(done)] {
    host_.nic().directory().release(qpn);
    done();
  });
}

void StaticQps::follow_psns() {
  with_metadata_.clear();
  for (const auto& [qpn, qp] : qps_) {
    if (qp->has_metadata()) with_metadata_.push_back(qp);
  }
  keep_following();
}

void StaticQps::keep_following() {
  if (with_metadata_.empty()) return;
  timer_.after(std::chrono::milliseconds(25), [this] { keep_following(); });
  update_metadata();
}

void StaticQps::update_metadata() {
  for (const auto& qp : with_metadata_) qp->update_metadata();
}

std::string StaticQps::name_of(Qpn qpn) const {
  const auto found = qps_.find(qpn);
  return found == qps_.end() ? "" : found->second->config().name;
}

}  // namespace uroce::emulator
