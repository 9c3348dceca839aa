#include "nic/nic.hpp"

#include <mutex>

namespace uroce::nic {
namespace {

// Pipelines connect QPs at the same time, and the transport knows nothing of threads.
class LockedWindows final : public transport::PeerWindows {
 public:
  using PeerWindows::PeerWindows;

  std::shared_ptr<transport::WindowCredit> credit_for(const Ip& peer, unsigned lcore) override {
    const std::lock_guard lock(mutex_);
    return PeerWindows::credit_for(peer, lcore);
  }

 private:
  std::mutex mutex_;
};

// On the switch the peer shares this device's threads, so a long round trip is a long link.
transport::Tuning tuning_for(const Nic::Setup& setup) {
  transport::Tuning tuning = setup.tuning;
  if (setup.wires.front()->is_internal())
    tuning.long_link = {.round_trip = std::chrono::microseconds(250), .samples = 1, .gain = 3};
  return tuning;
}

}  // namespace

Nic::Nic(const Setup& setup)
    : host_(setup.host),
      backplane_(setup.device, static_cast<unsigned>(setup.workers.size()),
                 static_cast<unsigned>(setup.wires.size()), setup.rate),
      agent_({setup.host, backplane_, setup.agents_worker, setup.fixed_neighbours, setup.guid,
              setup.seed, setup.tuning.crc, setup.tuning.time_scale}) {
  const auto count = static_cast<unsigned>(setup.workers.size());
  const auto windows = std::make_shared<LockedWindows>(count, setup.tuning);
  const transport::Tuning tuning = tuning_for(setup);
  for (unsigned index = 0; index < count; ++index) {
    Wire* const wire = index < setup.wires.size() ? setup.wires[index] : nullptr;
    pipelines_
        .emplace_back(Pipeline::Setup{backplane_, index, *setup.workers[index], wire,
                                      *setup.wires.front(), windows, tuning})
        .set_port(setup.port);
  }
  agent_.set_port(setup.port);
}

void Nic::set_port(const PortState& port) {
  for (unsigned index = 0; index < pipeline_count(); ++index)
    host_.post(index, [port](Pipeline& pipeline) { pipeline.set_port(port); });
  agent_.set_port(port);
}

}  // namespace uroce::nic
