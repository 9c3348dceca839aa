#include "tests/sim/rig/station.hpp"

namespace uroce::rig {

Station::Station(unsigned host_number, size_t memory_bytes, Machine& on,
                 const StationOptions& options)
    : Program(host_number, memory_bytes), machine(on), nic(setup(options)) {
  machine.add(nic, agent_due_);
}

nic::Nic::Setup Station::setup(const StationOptions& options) {
  if (options.on_switch) {
    switch_port_ = std::make_unique<nic::Switch::Port>(machine.fabric, mac_of(number));
    machine.fabric.attach(*switch_port_);
  }
  nic::Nic::Setup setup{.device = number,
                        .host = *this,
                        .agents_worker = machine.agents_worker(),
                        .workers = machine.workers(),
                        .port = {.link_mtu = limits::link_mtu,
                                 .mac = mac_of(number),
                                 .kernel_mac = mac_of(number),
                                 .gids = {{{ip_of(number), 24}}, {{ip_of(number, true), 64}}}},
                        .guid = number,
                        .seed = options.seed,
                        .fixed_neighbours = options.fixed_neighbours,
                        .tuning = options.tuning,
                        .rate = options.rate};
  for (unsigned i = 0; i < options.cables; ++i)
    setup.wires.push_back(&cables.emplace_back(machine.pool, switch_port_.get()));
  return setup;
}

void Station::deliver(Buffer frame, unsigned cable) {
  cables[cable].arriving.push_back(std::move(frame));
  machine.wake(cable);
}

uint64_t Station::count(uint64_t nic::PortCounters::*counter) {
  uint64_t sum = 0;
  for (unsigned i = 0; i < nic.pipeline_count(); ++i) sum += nic.pipeline(i).counters().*counter;
  return sum;
}

uint64_t Station::count(Reason reason) {
  uint64_t sum = 0;
  for (unsigned i = 0; i < nic.pipeline_count(); ++i)
    sum += nic.pipeline(i).reasons()[static_cast<size_t>(reason)];
  return sum;
}

void Station::post(unsigned pipeline, std::function<void(nic::Pipeline&)> work) {
  machine.post(pipeline,
               [this, pipeline, work = std::move(work)] { work(nic.pipeline(pipeline)); });
}

transport::Engine& Station::engine_for(Qpn qpn) {
  const unsigned lcore = (raw(qpn) & 0xff) % nic.pipeline_count();
  nic.directory().claim(qpn, lcore);
  machine.wake(lcore);
  transport::Engine& engine = nic.pipeline(lcore).engine();
  engine.begin(engine.tuning().time_scale.on_device(machine.now));
  return engine;
}

std::shared_ptr<nic::FaultRule> make_fault(const nic::FaultFields& fields, uint32_t id,
                                           uint64_t seed) {
  auto rule = std::make_shared<nic::FaultRule>();
  rule->spec = nic::FaultSpec::parse(fields, seed);
  rule->id = id;
  if (fields.contains("device")) rule->spec.device = std::stoi(fields.at("device"));
  return rule;
}

}  // namespace uroce::rig
