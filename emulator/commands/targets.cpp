// `mr` and `qp`: the static regions and QPs.
#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/commands/request.hpp"

namespace uroce::emulator {
namespace {

constexpr uint64_t largest_read = 1U << 20;

Device& home_of_region(const Command& command) {
  command.require_trust();
  const std::string name = command.request.at("name");
  for (Device* device : command.devices()) {
    if (device->targets().regions().has(name)) return *device;
  }
  throw std::runtime_error("no region is named \"" + name + "\"; `uroce status` lists them");
}

const StaticRegion& region_of(const Command& command) {
  return home_of_region(command).targets().regions().named(command.request.at("name"));
}

LateTable table_of(const Command& command) {
  command.require_trust();
  const Json& request = command.request;
  LateTable table{request.at("fields"), request.at("command"),
                  request.at("folder").get<std::string>()};
  if (table.fields.contains("name"))
    throw UsageError(table.origin, "the name comes before the keys, and cannot be changed");
  return table;
}

// The key `device` and the flag mean the same.
Device& device_for(const Command& command, LateTable& table) {
  table.fields["name"] = command.request.at("name");
  if (!table.fields.contains("device")) return *command.devices().front();
  Device& device = command.daemon.devices().named(table.fields["device"]);
  if (command.named_device().value_or(device.number()) != device.number())
    throw UsageError(table.origin, "the key device and --device differ");
  return device;
}

Callback answer_with_qp(const Command& command, Device& device, const std::string& name) {
  return [answer = command.answer, &device, name] {
    const auto& configs = device.config().qps;
    const auto config = std::ranges::find(configs, name, &QpConfig::name);
    if (config == configs.end()) return answer({{"name", name}, {"state", "removed"}});
    answer({{"name", name},
            {"qpn", raw(config->qpn)},
            {"state", "RTS"},
            {"expected_psn", device.targets().qps().at(config->qpn)->expected_psn().value()},
            {"device", device.name()}});
  };
}

}  // namespace

// A name means one QP, but a number may mean one on each device.
std::pair<Device*, std::shared_ptr<StaticQp>> static_qp_of(const Command& command) {
  command.require_trust();
  const std::string word = command.request.at("name");
  const std::optional<uint64_t> number = parse_number(word);
  std::vector<std::pair<Device*, std::shared_ptr<StaticQp>>> numbered;
  for (Device* device : command.devices()) {
    for (const QpConfig& qp : device->config().qps) {
      if (qp.name == word) return {device, device->targets().qps().at(qp.qpn)};
      if (number == raw(qp.qpn)) numbered.emplace_back(device, device->targets().qps().at(qp.qpn));
    }
  }
  if (numbered.empty())
    throw std::runtime_error("no static QP is named \"" + word + "\"; `uroce status` lists them");
  if (numbered.size() > 1)
    throw UsageError("several devices have a static QP " + word + ": give its name, or --device");
  return numbered.front();
}

void describe_region(const Command& command) {
  const StaticRegion& region = region_of(command);
  command.answer({{"addr", region.region.iova}, {"size", region.config.size}});
}

void read_region(const Command& command) {
  const uint64_t length = std::min(command.request.at("length").get<uint64_t>(), largest_read);
  command.answer(hex_of(region_of(command).read(command.request.at("offset"), length)));
}

void write_region(const Command& command) {
  const std::vector<uint8_t> bytes = bytes_in(command.request);
  region_of(command).write(command.request.at("offset"), bytes);
  command.answer(bytes.size());
}

void add_region(const Command& command) {
  LateTable table = table_of(command);
  Device& device = device_for(command, table);
  const RegionConfig config = read_late_region(table, command.daemon.devices().configs());
  const mr::Grant& region = device.targets().add_region(config);
  command.answer_in_force({{"name", config.name},
                           {"addr", region.iova},
                           {"size", region.length},
                           {"rkey", raw(region.key)},
                           {"device", device.name()}});
}

void remove_region(const Command& command) {
  home_of_region(command).targets().remove_region(command.request.at("name"));
  command.answer_in_force({{"name", command.request.at("name")}});
}

void add_qp(const Command& command) {
  LateTable table = table_of(command);
  Device& device = device_for(command, table);
  const QpConfig config = read_late_qp(table, device.config(), command.daemon.devices().configs());
  device.warn_of_large_mtu(config);
  device.targets().add_qp(config, answer_with_qp(command, device, config.name));
}

void set_qp(const Command& command) {
  const auto [device, qp] = static_qp_of(command);
  LateTable table = table_of(command);
  const Fields given = std::exchange(table.fields, qp->config().fields);
  if (given.empty()) throw UsageError(table.origin, "give a key to change, such as psn=100");
  for (const auto& [key, value] : given) {
    if (key == "qpn" || key == "device")
      throw UsageError(table.origin, key + " cannot be changed: remove the QP, and add another");
    table.fields[key] = value;
  }
  const auto replaced = std::ranges::find(device->config().qps, qp->config().qpn, &QpConfig::qpn);
  const QpConfig config =
      read_late_qp(table, device->config(), command.daemon.devices().configs(), &*replaced);
  device->warn_of_large_mtu(config);
  device->targets().change_qp(
      config, {.responder = given.contains("psn"), .requester = given.contains("send_psn")},
      answer_with_qp(command, *device, config.name));
}

void reset_qp(const Command& command) {
  const auto [device, qp] = static_qp_of(command);
  const QpConfig config = qp->config();
  StaticRegions& regions = device->targets().regions();
  regions.revalidate(regions.pd(config.pd));
  qp->restart(config, {}, answer_with_qp(command, *device, config.name));
}

void remove_qp(const Command& command) {
  const auto [device, qp] = static_qp_of(command);
  const std::string name = qp->config().name;
  device->targets().remove_qp(qp->config().qpn, answer_with_qp(command, *device, name));
}

}  // namespace uroce::emulator
