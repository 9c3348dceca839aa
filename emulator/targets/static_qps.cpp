#include "emulator/targets/static_qps.hpp"

#include "common/values.hpp"

namespace uroce::emulator {

void StaticQps::Entry::configure(Lcore& on) {
  on.engine().configure(endpoint, config.attributes, {.destination = config.peer});
}

StaticQps::StaticQps(EventLoop& loop, Lcores& lcores, StaticRegions& regions,
                     const std::vector<QpConfig>& configs)
    : lcores_(lcores), regions_(regions), timer_(loop) {
  for (const QpConfig& config : configs) {
    const qp::Setup setup{.type = config.type,
                          .qpn = config.qpn,
                          .pd = regions.pd(config.pd),
                          .keys = &regions.keys(),
                          .leniency = config.leniency};
    const auto lcore = static_cast<unsigned>(entries_.size() % lcores.size());
    Entry& entry = entries_.try_emplace(config.qpn, config, setup, lcore).first->second;
    if (!config.metadata_dir.empty()) {
      entry.metadata.emplace(config.metadata_dir, config.qpn, config.attributes.rq_psn,
                             regions.named(config.region).region);
      with_metadata_.push_back(&entry);
    }
  }
  // Nothing above may throw once an lcore can see a QP.
  for (auto& [qpn, entry] : entries_) {
    lcores.directory().claim(qpn, entry.lcore);
    lcores.post(entry.lcore, [&added = entry](Lcore& lcore) {
      lcore.engine().add(added.endpoint);
      added.configure(lcore);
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

void StaticQps::reset(const std::string& name, const std::function<void(const QpConfig&)>& done) {
  auto found =
      std::ranges::find_if(entries_, [&](auto& entry) { return entry.second.config.name == name; });
  if (const auto number = parse_number(name);
      found == entries_.end() && number && *number <= mask24) {
    found = entries_.find(Qpn{static_cast<uint32_t>(*number)});
  }
  if (found == entries_.end()) {
    throw std::runtime_error("no static QP is named \"" + name + "\"; `uroce status` lists them");
  }
  Entry& entry = found->second;
  regions_.revalidate(regions_.pd(entry.config.pd));
  lcores_.post(
      entry.lcore, [&entry](Lcore& lcore) { entry.configure(lcore); },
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
