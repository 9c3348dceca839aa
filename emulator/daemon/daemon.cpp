#include "emulator/daemon/daemon.hpp"

#include <sys/stat.h>

#include <random>

#include "dpdk/devargs.hpp"
#include "emulator/clients/context_session.hpp"
#include "emulator/net/port_checks.hpp"
#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

unsigned ports_in(const Config& config) {
  return static_cast<unsigned>(config.devices.size() - config.devices_on_switch());
}

unsigned buffers_for(const Config& config) {
  return Lcores::buffers_needed(config.daemon.lcores, ports_in(config));
}

ServeOptions checked(ServeOptions options) {
  for (DeviceConfig& device : options.config.devices) {
    check_port(device.port);
    device.port.options.queues = options.config.daemon.lcores;
  }
  return options;
}

dpdk::EalOptions eal_options(const ServeOptions& options) {
  dpdk::EalOptions eal = eal_options_for(options.config);
  eal.extra = options.eal_arguments;
  eal.log = [](std::string_view line) { log::warning("DPDK: " + std::string(line)); };
  return eal;
}

// A socket's name is unique within one network namespace.
std::string identity_of(const std::string& socket) {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return std::to_string(geteuid()) + "-" + std::to_string(network.st_ino) + "-" +
         std::to_string(std::hash<std::string>{}(socket) % 100'000'000);
}

transport::Tuning tuning_for(const DaemonConfig& config) {
  transport::Tuning tuning{.time_scale = {config.time_scale}};
  if (config.crc_by_table) tuning.crc = wire::table_crc();
  tuning.recovery = config.recovery.value_or(tuning.recovery);
  tuning.congestion = config.congestion.value_or(tuning.congestion);
  return tuning;
}

verbs::CmLimits cm_limits_for(const DaemonConfig& config) {
  verbs::CmLimits limits{.daemon_uid = geteuid()};
  limits.relisten_grace = config.relisten_grace.value_or(limits.relisten_grace);
  return limits;
}

}  // namespace

dpdk::EalOptions eal_options_for(const Config& config) {
  dpdk::EalOptions eal{.lcores = config.daemon.lcores, .pin = config.daemon.busy_poll};
  unsigned xdp_ports = 0;
  for (const DeviceConfig& device : config.devices) {
    const dpdk::PortOptions& port = device.port.options;
    if (port.kind == dpdk::PortKind::pci) eal.pci.push_back(port.name);
    if (port.kind == dpdk::PortKind::vdev && dpdk::vdev_driver(port.name) == "af_xdp") ++xdp_ports;
  }
  eal.megabytes = dpdk::Pool::megabytes_for(buffers_for(config), std::max(xdp_ports, 1U));
  return eal;
}

Daemon::Daemon(EventLoop& loop, ServeOptions options, const std::string& socket)
    : loop_(loop),
      options_(checked(std::move(options))),
      journal_([this](Journal::Source device) { return devices_.surroundings(device); }),
      eal_(eal_options(options_)),
      pool_(buffers_for(options_.config)),
      switch_(pool_, switch_settings(), std::random_device{}()),
      lcores_(loop, eal_, pool_, config().lcores, config().busy_poll),
      descriptors_([this](const Incident& incident) { journal_.report(std::nullopt, incident); }),
      tree_(identity_of(socket)),
      faults_(loop, lcores_),
      connections_(loop, descriptors_, journal_, cm_limits_for(config()), {config().time_scale},
                   [this](uint64_t view) { return devices_.in_view(view); }),
      shared_{{loop, lcores_, pool_, switch_, journal_, devices_, tuning_for(config()),
               [this](uint32_t run) { return link_of(run); }},
              descriptors_,
              faults_,
              cm(),
              tree_,
              [this] { loop_.defer([this] { devices_.refresh_first(); }); }},
      runs_(loop, descriptors_,
            [this](uint32_t run, const Runs::Terms& terms) { on_run_ended(run, terms); }) {}

void Daemon::start(const Callback& ready) {
  devices_.start(std::move(options_.config.devices));
  descriptors_.count_own();
  faults_.add(options_.config.faults, {});
  lcores_.start();
  // Only once every lcore has its QPs may any take frames: a capture's replay starts at once.
  lcores_.when_caught_up([this, ready] {
    for (Device* device : devices_.all()) {
      device->host().start_receiving();
      device->targets().qps().follow_psns();
    }
    is_serving_ = true;
    lcores_.when_caught_up(ready);
  });
}

void Daemon::stop() {
  lcores_.stop();
  if (!is_serving_) return;
  for (Device* device : devices_.all()) device->targets().qps().update_metadata();
}

std::unique_ptr<Session> Daemon::context_session(const Credentials& peer) {
  const auto clients_of = [this](const protocol::Open& hello) -> Clients* {
    Device* const device = devices_.find(hello.device);
    if (device == nullptr || !device->is_present() ||
        !is_among(hello.device, devices_.in_view(hello.view)))
      return nullptr;
    device->hw_counters().follow_clients();
    return &device->clients();
  };
  return emulator::context_session(
      {clients_of, [this](const Incident& incident) { journal_.report(std::nullopt, incident); },
       config()},
      peer);
}

bool Daemon::yield() {
  const bool idle = is_on_demand() && runs_.empty() && cm().counts().channels == 0 &&
                    std::ranges::all_of(devices_.all(), [](Device* device) {
                      return device->clients().contexts().empty();
                    });
  if (idle) loop_.defer([this] { loop_.stop(); });
  return idle;
}

void Daemon::restore_after_runs(const Device& device) {
  if (is_on_demand()) to_restore_ |= only_device(device.number());
}

DeviceSet Daemon::seen_by_runs() const {
  DeviceSet seen = 0;
  for (const DeviceSet view : runs_.views()) seen |= devices_.in_view(view);
  return seen;
}

nic::LinkSettings Daemon::link_of(uint32_t run) const {
  const Runs::Terms* terms = runs_.find(run);
  return terms != nullptr && terms->link ? *terms->link : switch_settings().link;
}

void Daemon::apply_run_links() {
  std::vector<uint32_t> shaped;
  for (const auto& [number, terms] : runs_.with_links()) shaped.push_back(number);
  const nic::LinkSettings link = link_of(shaped.empty() ? 0 : shaped.front());
  lcores_.shape_runs(switch_, link, shaped);
}

void Daemon::on_run_ended(uint32_t run, const Runs::Terms& terms) {
  faults_.remove({.run = run});
  if (terms.link) apply_run_links();
  const DeviceSet due = to_restore_ & devices_.in_view(terms.view) & ~seen_by_runs();
  to_restore_ &= ~due;
  for (Device* device : devices_.all()) {
    if (is_among(device->number(), due)) device->restore();
  }
  if (is_on_demand() && runs_.empty()) devices_.reset_standing();
}

}  // namespace uroce::emulator
