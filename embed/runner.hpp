// Runs every part of one Nic on the caller's thread, under the caller's clock.
#pragma once

#include "embed/callers_wire.hpp"
#include "embed/settings.hpp"
#include "nic/nic.hpp"

namespace uroce::embed {

class Runner final : private nic::Host {
 public:
  struct Noted {
    Time time;
    Incident incident;
  };

  // The settings of uroce_open().
  explicit Runner(const char* settings);

  Time now() const { return now_; }
  uint64_t seed() const { return seed_; }
  const nic::PortState& port() { return nic_.agent().port(); }
  nic::Agent& agent() { return nic_.agent(); }
  // Call settle() after using it.
  transport::Engine& engine();

  // Does all that can be done at this time.
  void settle();
  void advance(Time to);
  // It is always later than now().
  Time deadline() const;

  void give_frame(Bytes frame);
  std::optional<Buffer> take_frame();

  // The gateway, or `destination` itself.
  Ip hop_to(const Ip& destination);
  void add_neighbour(const char* settings);
  std::optional<Mac> permanent_neighbour(const Ip& ip) override;
  void add_fault(const char* settings);
  void clear_faults();

  std::optional<Noted> take_incident();
  uint64_t count(const std::string& name);

 private:
  explicit Runner(const Settings& settings);

  void post(unsigned pipeline, std::function<void(nic::Pipeline&)> work) override;
  void set_deadline(Time deadline) override { agent_due_ = deadline; }
  void report(const Incident& incident) override;
  void record(const Incident& incident) override;
  std::optional<nic::Hop> next_hop(const Ip& /*source*/, const Ip& destination) override {
    return nic::Hop{hop_to(destination)};
  }
  void on_cm_activity() override;

  bool step();
  void apply_faults();

  const uint64_t seed_;
  const std::optional<Ip> gateway_;
  Time now_{};
  Time settled_at_{};
  Time agent_due_ = never;
  std::vector<std::function<void(nic::Pipeline&)>> tasks_;
  std::map<Ip, Mac> neighbours_;
  nic::FaultRules faults_;
  std::multimap<Time, uint32_t> fault_ends_;  // With each fault's id.
  uint32_t faults_added_ = 0;
  std::deque<Noted> incidents_;
  nic::ReasonCounts agents_counts_{};

  GrowingPool pool_;
  CallersWire wire_{pool_};
  nic::Worker worker_{pool_};
  nic::Worker agents_worker_{pool_};
  nic::Nic nic_;
  nic::Pipeline& pipeline_ = nic_.pipeline(0);
};

}  // namespace uroce::embed
