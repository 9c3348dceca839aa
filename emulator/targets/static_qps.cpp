#include "emulator/targets/static_qps.hpp"

namespace uroce::emulator {

void StaticQps::Entry::configure(transport::Engine& engine) {
  engine.configure(endpoint, config.attributes, {.destination = config.peer});
}

StaticQps::StaticQps(EventLoop& loop, NicHost& host, StaticRegions& regions,
                     const std::vector<QpConfig>& configs)
    : host_(host), regions_(regions), timer_(loop) {
  for (const QpConfig& config : configs) {
    const qp::Setup setup{.type = config.type,
                          .qpn = config.qpn,
                          .pd = regions.pd(config.pd),
                          .keys = &regions.keys(),
                          .leniency = config.leniency,
                          .is_static = true};
    const auto lcore = static_cast<unsigned>(entries_.size() % host.lcores().size());
    Entry& entry = entries_.try_emplace(config.qpn, config, setup, lcore).first->second;
    if (!config.metadata_dir.empty()) {
      entry.metadata.emplace(config.metadata_dir, config.qpn, config.attributes.rq_psn,
                             regions.named(config.region).region);
      with_metadata_.push_back(&entry);
    }
  }
  // Nothing above may throw once an lcore can see a QP.
  for (auto& [qpn, entry] : entries_) {
    host.nic().directory().claim(qpn, entry.lcore);
    host.on_lcore(entry.lcore, [&added = entry](transport::Engine& engine) {
      engine.add(added.endpoint);
      added.configure(engine);
    });
  }
}

void StaticQps::follow_psns() {
  if (with_metadata_.empty()) return;
  timer_.after(std::chrono::milliseconds(25), [this] { follow_psns(); });
  update_metadata();
}

void StaticQps::update_metadata() {
  for (Entry* entry : with_metadata_) entry->metadata->follow(entry->endpoint.published_psn());
}

void StaticQps::reset(Qpn qpn, const std::function<void(const QpConfig&)>& done) {
  Entry& entry = entries_.at(qpn);
  regions_.revalidate(regions_.pd(entry.config.pd));
  host_.on_lcore(
      entry.lcore, [&entry](transport::Engine& engine) { entry.configure(engine); },
      [this, &entry, done] {
        update_metadata();
        done(entry.config);
      });
}

std::string StaticQps::name_of(Qpn qpn) const {
  const auto found = entries_.find(qpn);
  return found == entries_.end() ? "" : found->second.config.name;
}

}  // namespace uroce::emulator
