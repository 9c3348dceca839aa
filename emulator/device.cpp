#include "emulator/device.hpp"

#include <fmt/format.h>

#include "emulator/capture/capture.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/metrics/page.hpp"
#include "emulator/runtime/log.hpp"

namespace uroce::emulator {
namespace {

ServeOptions checked(ServeOptions options) {
  Config& config = options.config;
  check_port(config.port);
  config.port.options.queues = config.daemon.lcores;
  for (const QpConfig& qp : config.qps) {
    if (qp.metadata_dir.empty()) continue;
    check_writable(qp.metadata_dir, std::filesystem::file_type::directory, qp.origin);
  }
  return options;
}

std::deque<Listener> listen_for(const ServeOptions& options) {
  std::deque<Listener> listeners;
  listeners.emplace_back(options.socket.empty() ? user_socket_name() : options.socket);
  if (options.socket.empty() && options.config.daemon.group && geteuid() == 0)
    listeners.emplace_back(system_socket_name);
  return listeners;
}

dpdk::EalOptions eal_options(const ServeOptions& options) {
  const Config& config = options.config;
  const dpdk::PortOptions& port = config.port.options;
  return {.lcores = config.daemon.lcores,
          .pin = config.daemon.busy_poll,
          .pci = port.kind == dpdk::PortKind::pci ? port.name : "",
          .megabytes = dpdk::Pool::megabytes_for(Lcores::buffers_needed(config.daemon.lcores)),
          .extra = options.eal_arguments,
          .log = [](std::string_view line) { log::warning("DPDK: " + std::string(line)); }};
}

std::unique_ptr<dpdk::Port> open_port(const PortConfig& config, dpdk::Pool& pool) {
  if (config.options.kind == dpdk::PortKind::loopback) return nullptr;
  try {
    return std::make_unique<dpdk::Port>(config.options, pool);
  } catch (const std::invalid_argument& error) {
    throw UsageError(config.origin, error.what());
  }
}

// The first few of `items`, each as `text` gives it.
template <class Items, class Text>
std::string some_of(const Items& items, Text text) {
  constexpr size_t shown = 8;
  std::string list;
  for (size_t i = 0; i < std::min(items.size(), shown); ++i)
    list += (i == 0 ? "" : ", ") + text(items[i]);
  return items.size() > shown ? fmt::format("{} and {} more", list, items.size() - shown) : list;
}

}  // namespace

Device::Device(ServeOptions options)
    : options_(checked(std::move(options))),
      regions_(config().regions),
      listeners_(listen_for(options_)),
      metrics_(loop_, config().daemon.metrics),
      journal_([this] { return surroundings(); }),
      eal_(eal_options(options_)),
      pool_(Lcores::buffers_needed(config().daemon.lcores)),
      port_(open_port(config().port, pool_)),
      interface_(loop_, config().port, port_.get(),
                 {.changed = [this](const PortState& before) { on_port_change(before); },
                  .lost = [this](const Refusal& loss) { journal_.report({loss}, loss.actual); },
                  .send =
                      [this](FrameBytes frame) {
                        lcores_.send_frame(std::move(frame), wire::Reach::wire);
                      }}),
      neighbours_(loop_, interface_, config().neighbours,
                  {.send =
                       [this](FrameBytes frame) {
                         lcores_.send_frame(std::move(frame), wire::Reach::wire);
                       },
                   .report = [this](const Incident& incident) { journal_.report(incident); }}),
      lcores_(loop_, eal_, pool_, port_.get(), config().daemon.lcores, config().daemon.busy_poll,
              {.incident = [this](const Incident& incident) { journal_.record(incident); },
               .neighbour_frame =
                   [this](const wire::Envelope& frame) {
                     if (!interface_.on_group_frame(frame) && !neighbours_.on_frame(frame))
                       journal_.report({{Reason::not_roce}});
                   },
               .cm_packet = [this](const wire::Packet& packet,
                                   wire::Reach from) { connections_.on_packet(packet, from); },
               .cm_owner = [this](const wire::Packet& packet) { return cm().owner_of(packet); }}),
      descriptors_([this](const Incident& incident) { journal_.report(incident); }),
      faults_(loop_, lcores_, interface_, journal_),
      connections_(loop_, descriptors_, lcores_, interface_, neighbours_, journal_),
      runs_(loop_, descriptors_, [this](uint32_t run) { faults_.remove({.run = run}); }) {}

Device::~Device() {
  lcores_.stop();
  for (Capture* capture : captures_) capture->leave_last_frames();
}

void Device::run(const Callback& ready) {
  loop_.stop_on_signals();
  for (const ListenerConfig& listener : config().listeners)
    static_listeners_.emplace_back(loop_, lcores_, regions_, cm(), listener);
  clients_.emplace(loop_, descriptors_, lcores_, interface_, neighbours_, journal_, faults_,
                   config().port.device, listeners_.front().name());
  hw_counters_.emplace(loop_, lcores_, *clients_);
  regions_.open_files();
  send_port_state();
  qps_.emplace(loop_, lcores_, regions_, config().qps);
  faults_.add(config().faults, {});
  if (port_) {
    for (const std::string& shortfall : port_->shortfalls())
      log::warning(interface_.name() + " " + shortfall);
  }
  warn_of_large_mtus();
  // Only once every lcore has its QPs may any take frames: a capture's replay starts at once.
  lcores_.when_caught_up([this, &ready] { start_serving(ready); });
  const PortState& port = interface_.state();
  log::info(fmt::format("{} on {} ({}), link {}, RDMA MTU {}, addresses {}", config().port.device,
                        interface_.name(), interface_.driver(), port.up ? "up" : "down",
                        port.rdma_mtu(), surroundings().addresses));
  loop_.run();
  lcores_.stop();
  if (server_) qps_->update_metadata();
}

void Device::start_serving(const Callback& ready) {
  using namespace std::chrono_literals;
  lcores_.post_to_all([](Lcore& lcore, unsigned) { lcore.start_receiving(); }, ready);
  qps_->follow_psns();
  server_.emplace(
      loop_, descriptors_, listeners_, config().daemon.group,
      [this](protocol::Request kind, const Credentials& peer) { return make_session(kind, peer); },
      [this](const Incident& incident) { journal_.report(incident); });
  metrics_.start([this](const auto& done) { make_metrics_page(*this, done); });
  loop_.survive_failures();
  if (!options_.on_demand) return;
  // After a refusal it stays long enough for a person to ask why.
  runs_.stop_when_idle([this] { return server_->connection_count() != 0; },
                       [this] { return journal_.has_entries() ? 20s : 5s; });
}

bool Device::yield() {
  const bool idle = options_.on_demand && runs_.empty() && clients_->contexts().empty() &&
                    cm().counts().channels == 0;
  if (idle) loop_.defer([this] { loop_.stop(); });
  return idle;
}

std::string Device::name_of(Qpn qpn) const {
  for (const StaticListener& listener : static_listeners_) {
    if (listener.has(qpn)) return listener.config().name;
  }
  return qps_ ? qps_->name_of(qpn) : "";
}

std::unique_ptr<Session> Device::make_session(protocol::Request kind, const Credentials& peer) {
  if (kind == protocol::Request::json) return command_session(*this, peer);
  if (kind == protocol::Request::open_context) {
    hw_counters_->follow_clients();
    return clients_->context_session(peer);
  }
  return connections_.channel_session(peer);
}

void Device::send_port_state() {
  lcores_.post_to_all(
      [state = interface_.state()](Lcore& lcore, unsigned) { lcore.set_port(state); });
}

void Device::on_port_change(const PortState& before) {
  const PortState& port = interface_.state();
  send_port_state();
  clients_->on_port_change(before);
  connections_.on_port_change(before);
  if (before.up && !port.up) hw_counters_->count_link_down();
  if (port.up != before.up)
    log::info(fmt::format("{}: link {}", interface_.name(), port.up ? "up" : "down"));
  if (port.rdma_mtu() != before.rdma_mtu()) warn_of_large_mtus();
}

// Small requests still work on such a QP, and the link's MTU may yet be raised.
void Device::warn_of_large_mtus() {
  const PortState& port = interface_.state();
  const auto large = std::ranges::find_if(
      config().qps, [&](const QpConfig& qp) { return qp.attributes.mtu > port.rdma_mtu(); });
  if (large == config().qps.end()) return;
  log::warning(fmt::format(
      "QP \"{}\" has mtu {}, but a link MTU of {} carries only {}: full packets will be lost",
      large->name, large->attributes.mtu, port.link_mtu, port.rdma_mtu()));
}

explain::Surroundings Device::surroundings() {
  std::vector<PortAddress> addresses = interface_.state().gids;
  std::rotate(addresses.begin(), addresses.begin() + 1, addresses.end());  // Link-local last.
  std::erase_if(addresses, std::mem_fn(&PortAddress::is_free));
  const std::string qps = some_of(config().qps, [](const QpConfig& qp) {
    return fmt::format("{:#x} ({})", raw(qp.qpn), qp.name);
  });
  const std::string regions = some_of(regions_.all(), [](const StaticRegion& entry) {
    return fmt::format("{:#x} ({})", raw(entry.region.key), entry.config.name);
  });
  return {.addresses =
              some_of(addresses, [](const PortAddress& address) { return address.cidr.ip.text(); }),
          .qps = qps.empty() ? "none in the config; `uroce status` lists those of programs" : qps,
          .regions = regions.empty() ? "" : "The config's rkeys: " + regions + ".",
          .qp_name = [this](Qpn qpn) { return name_of(qpn); }};
}

}  // namespace uroce::emulator
