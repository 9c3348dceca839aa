#include "emulator/host/nic_host.hpp"

#include <random>

#include "dpdk/udp_socket.hpp"
#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

std::unique_ptr<dpdk::Port> port_for(const PortConfig& config, const NicHost::Shared& shared) {
  if (config.is_on_switch()) return nullptr;
  try {
    return dpdk::open_port(config.options, shared.pool, shared.tuning.crc);
  } catch (const std::invalid_argument& error) {
    throw UsageError(config.origin, error.what());
  }
}

// librdmacm tells devices apart by their GUIDs, and ports on two wires may have one MAC.
NicHost::Guid guid_for(const Mac& mac, unsigned number, const Siblings& siblings) {
  NicHost::Guid guid = mac.eui64();
  if (siblings.have_guid(guid)) guid[4] = static_cast<uint8_t>(number);
  return guid;
}

}  // namespace

NicHost::NicHost(const Shared& shared, const DeviceConfig& config, Handlers handlers)
    : shared_(shared),
      config_(config),
      handlers_(std::move(handlers)),
      port_(port_for(config.port, shared)),
      switch_port_(
          port_ ? nullptr
                : std::make_unique<nic::Switch::Port>(shared.fabric, *config.port.options.mac)),
      interface_(shared.loop, config, port_.get(), shared.link_of(0).rate, shared.siblings,
                 {.changed = [this](const nic::PortState& before) { on_port_change(before); },
                  .lost =
                      [this](const Refusal& loss) {
                        shared_.journal.report(number(), {loss}, loss.actual);
                      }}),
      guid_(guid_for(state().mac, config.number, shared.siblings)),
      tuning_(choose_tuning()),
      timer_(shared.loop),
      nic_(setup()),
      groups_(config.port.is_udp() ? nullptr : &nic_.agent()) {}

nic::Nic::Setup NicHost::setup() {
  nic::Nic::Setup setup{.device = number(),
                        .host = *this,
                        .agents_worker = lcores().agents_worker(),
                        .port = state(),
                        .guid = load_be64(guid_.data()),
                        .seed = std::random_device{}(),
                        .fixed_neighbours = config_.neighbours,
                        .tuning = tuning(),
                        .rate = config_.port.rate};
  for (unsigned lcore = 0; lcore < lcores().size(); ++lcore) {
    setup.workers.push_back(&lcores().worker(lcore));
    if (auto* queue = queue_of(lcore)) setup.wires.push_back(queue);
  }
  if (switch_port_) setup.wires.push_back(switch_port_.get());
  return setup;
}

dpdk::Queue* NicHost::queue_of(unsigned lcore) const {
  return port_ && lcore < port_->queues() ? &port_->queue(lcore) : nullptr;
}

transport::Tuning NicHost::choose_tuning() const {
  transport::Tuning tuning = shared_.tuning;
  tuning.recovery = config_.port.recovery.value_or(tuning.recovery);
  tuning.congestion = config_.port.congestion.value_or(tuning.congestion);
  // Nothing tells of the peer's buffer, so it is taken to be like ours.
  if (const auto buffer = socket_buffer()) {
    for (uint32_t* window : {&tuning.qp_window, &tuning.peer_window})
      *window = dpdk::window_for_buffer(*window, *buffer, state().rdma_mtu());
  }
  return tuning;
}

void NicHost::start() {
  lcores().add(nic_.agent());
  lcores().post_to_all([this](Lcore& lcore, unsigned index) {
    if (switch_port_ && index == 0) {
      shared_.fabric.attach(*switch_port_);
      lcore.drive(shared_.fabric);
    }
    lcore.add(nic_.pipeline(index), queue_of(index));
  });
  if (!port_) return;
  for (const std::string& shortfall : port_->shortfalls())
    log::warning(interface_.name() + " " + shortfall);
}

void NicHost::start_receiving() {
  lcores().post_to_all([this](Lcore&, unsigned index) { nic_.pipeline(index).start_receiving(); });
}

std::optional<nic::QueueCounters> NicHost::queue_counters() const {
  return switch_port_ ? std::optional(switch_port_->counters()) : std::nullopt;
}

int NicHost::numa_node() const {
  return config_.port.numa_node.value_or(port_ ? std::max(port_->numa_node(), 0) : 0);
}

void NicHost::on_lcore(unsigned lcore, Work work, Callback done, const WorkSource* client) {
  transport::Engine& engine = nic_.pipeline(lcore).engine();
  lcores().post(lcore, {[&engine, work = std::move(work)](Lcore&) { work(engine); },
                        std::move(done), client});
}

void NicHost::on_all_lcores(const std::function<void(transport::Engine&, unsigned)>& work,
                            Callback done) {
  lcores().post_to_all(
      [this, work](Lcore&, unsigned index) { work(nic_.pipeline(index).engine(), index); },
      std::move(done));
}

void NicHost::post(unsigned pipeline, std::function<void(nic::Pipeline&)> work) {
  lcores().post(pipeline,
                {[&on = nic_.pipeline(pipeline), work = std::move(work)](Lcore&) { work(on); }});
}

void NicHost::set_deadline(Time deadline) {
  timer_.at(deadline, [this] { nic_.agent().expire(current_time()); });
}

void NicHost::resolve(const Ip& source, const Ip& destination, const Owner& owner,
                      nic::Neighbours::Resolved resolved) {
  const bool is_shaped = config_.port.rate != 0 ||
                         (is_on_switch() && shared_.link_of(owner.run) != nic::LinkSettings{});
  if (is_shaped && state().owns(destination))
    report({.refusal = {Reason::link_bypassed}, .owner = owner, .address = destination});
  nic_.agent().resolve(current_time(), source, destination, owner,
                       [this, resolved = std::move(resolved)](int error, const wire::Path& path) {
                         shared_.loop.defer([=] { resolved(error, path); });
                       });
}

// The switch passes every group to every port.
std::shared_ptr<void> NicHost::join(const Ip& group) {
  return port_ ? groups_.join(group, interface_.link_for_groups()) : std::make_shared<Ip>(group);
}

void NicHost::on_port_change(const nic::PortState& before) {
  nic_.set_port(state());
  handlers_.port_changed(before);
}

}  // namespace uroce::emulator
