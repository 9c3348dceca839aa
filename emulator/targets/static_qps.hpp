// The QPs of the config, which answer with no program behind them.
#pragma once

#include "emulator/host/nic_host.hpp"
#include "emulator/targets/metadata.hpp"
#include "emulator/targets/regions.hpp"

namespace uroce::emulator {

class StaticQps {
 public:
  // Spreads the QPs over the lcores, and writes their metadata folders.
  StaticQps(EventLoop& loop, NicHost& host, StaticRegions& regions,
            const std::vector<QpConfig>& configs);

  // Brings a QP back to its configured state.
  void reset(Qpn qpn, const std::function<void(const QpConfig&)>& done);
  // Empty if the number is not a static QP's.
  std::string name_of(Qpn qpn) const;
  // Keeps each tmp_psn up to date from now on. Call it once the lcores have the QPs.
  void follow_psns();
  void update_metadata();

 private:
  struct Entry {
    Entry(const QpConfig& settings, const qp::Setup& setup, unsigned index)
        : config(settings), lcore(index), endpoint(setup) {}
    void configure(transport::Engine& engine);

    const QpConfig& config;
    unsigned lcore;
    transport::Endpoint endpoint;
    std::optional<MetadataFolder> metadata;
  };

  NicHost& host_;
  StaticRegions& regions_;
  std::map<Qpn, Entry> entries_;
  std::vector<Entry*> with_metadata_;
  Timer timer_;
};

}  // namespace uroce::emulator
