#include "emulator/targets/targets.hpp"

namespace uroce::emulator {

Targets::Targets(EventLoop& loop, NicHost& host, verbs::RdmaCm& cm, const DeviceConfig& config)
    : loop_(loop), host_(host), config_(config), regions_(config.regions) {
  for (const QpConfig& qp : config.qps) {
    if (!qp.metadata_dir.empty())
      check_writable(qp.metadata_dir, std::filesystem::file_type::directory, qp.origin);
  }
  for (const ListenerConfig& listener : config.listeners)
    listeners_.emplace_back(loop, host, regions_, cm, listener);
}

void Targets::start() {
  regions_.open_files();
  for (StaticListener& listener : listeners_) listener.listen();
  qps_.emplace(loop_, host_, regions_, config_.qps);
}

std::string Targets::name_of(Qpn qpn) const {
  for (const StaticListener& listener : listeners_) {
    if (listener.has(qpn)) return listener.config().name;
  }
  return qps_ ? qps_->name_of(qpn) : "";
}

}  // namespace uroce::emulator
