// Joins rdma_cm to the daemon: the clock, and programs' event channels.
#pragma once

#include <random>
#include <set>

#include "emulator/diagnostics/journal.hpp"
#include "emulator/server/server.hpp"
#include "transport/time_scale.hpp"
#include "verbs/cm/rdma_cm.hpp"

namespace uroce::emulator {

class Connections final : verbs::CmHost {
 public:
  using DevicesIn = std::function<DeviceSet(uint64_t view)>;

  Connections(EventLoop& loop, Descriptors& descriptors, Journal& journal,
              const verbs::CmLimits& limits, transport::TimeScale scale, DevicesIn devices_in);

  verbs::RdmaCm& cm() { return cm_; }
  std::unique_ptr<Session> channel_session(const Credentials& peer);

 private:
  class ChannelSession;

  Time now() const override { return scale_.on_device(current_time()); }
  void set_deadline(Time deadline) override;
  void report(const Incident& incident) override { journal_.report(std::nullopt, incident); }
  void end_client(const Owner& owner, const char* cause) noexcept override;
  uint32_t random() override { return random_(); }
  DeviceSet devices_in(uint64_t view) const override { return devices_in_(view); }

  EventLoop& loop_;
  Descriptors& descriptors_;
  Journal& journal_;
  const transport::TimeScale scale_;
  DevicesIn devices_in_;
  Timer timer_;
  std::random_device random_;
  std::set<const ChannelSession*> sessions_;
  verbs::RdmaCm cm_;
};

}  // namespace uroce::emulator
