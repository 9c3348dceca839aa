#include "emulator/targets/targets.hpp"

namespace uroce::emulator {
namespace {

void check_metadata_dir(const QpConfig& qp) {
  if (!qp.metadata_dir.empty())
    check_writable(qp.metadata_dir, std::filesystem::file_type::directory, qp.origin);
}

}  // namespace

Targets::Targets(EventLoop& loop, NicHost& host, verbs::RdmaCm& cm, DeviceConfig& config)
    : loop_(loop),
      host_(host),
      config_(config),
      regions_(config.regions, host.lcores().size(), syncs_) {
  std::ranges::for_each(config.qps, check_metadata_dir);
  for (const ListenerConfig& listener : config.listeners)
    listeners_.emplace_back(loop, host, regions_, cm, listener);
}

void Targets::start() {
  regions_.open_files();
  for (StaticListener& listener : listeners_) listener.listen();
  qps_.emplace(loop_, host_, regions_, config_.qps);
}

const mr::Grant& Targets::add_region(const RegionConfig& config) {
  const std::shared_ptr<StaticRegion> added = regions_.add(config);
  config_.regions.push_back(config);
  host_.on_all_lcores([this, added](transport::Engine&, unsigned lcore) {
    regions_.keys(lcore).add(added->region);
  });
  return added->region;
}

void Targets::remove_region(const std::string& name) {
  const auto refuse_if_needed = [&](const TargetConfig& user) {
    if (user.region == name)
      throw std::runtime_error("\"" + name + "\" is the mr of \"" + user.name + "\"");
  };
  std::ranges::for_each(config_.listeners, refuse_if_needed);
  std::ranges::for_each(config_.qps, refuse_if_needed);
  const std::shared_ptr<StaticRegion> removed = regions_.remove(name);
  std::erase_if(config_.regions, [&](const RegionConfig& region) { return region.name == name; });
  host_.on_all_lcores([this, removed](transport::Engine&, unsigned lcore) {
    regions_.keys(lcore).remove(removed->region);
  });
}

void Targets::add_qp(QpConfig config, Callback done) {
  check_metadata_dir(config);
  config_.qps.push_back(qps_->add(std::move(config), std::move(done)));
}

void Targets::change_qp(const QpConfig& config, StaticQp::Restart restart, Callback done) {
  check_metadata_dir(config);
  qps_->at(config.qpn)->restart(config, restart, std::move(done));
  qps_->follow_psns();
  *std::ranges::find(config_.qps, config.qpn, &QpConfig::qpn) = config;
}

void Targets::remove_qp(Qpn qpn, Callback done) {
  qps_->remove(qpn, std::move(done));
  std::erase_if(config_.qps, [&](const QpConfig& qp) { return qp.qpn == qpn; });
}

std::string Targets::name_of(Qpn qpn) const {
  for (const StaticListener& listener : listeners_) {
    if (listener.has(qpn)) return listener.config().name;
  }
  return qps_ ? qps_->name_of(qpn) : "";
}

}  // namespace uroce::emulator
