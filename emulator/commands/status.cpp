// The JSON of `status`.
#include <fmt/format.h>

#include "emulator/commands/report_fields.hpp"
#include "emulator/config/links.hpp"

namespace uroce::emulator {
namespace {

Json access_json(Access access) {
  Json words = Json::array();
  for (const Access right : rights::configurable) {
    if ((access & right) != 0) words.push_back(rights::name(right));
  }
  return words;
}

Json rate_json(uint64_t rate) { return rate != 0 ? Json(rate) : Json(); }

Json port_json(Device& device) {
  const Interface& interface = device.host().interface();
  const NicHost::Guid& guid = device.host().guid();
  const nic::PortState& port = interface.state();
  const std::optional<uint32_t> buffer = device.host().socket_buffer();
  Json addresses = Json::array();
  Json gids = Json::array();
  for (size_t index = 0; index < port.gids.size(); ++index) {
    const Cidr& cidr = port.gids[index].cidr;
    if (port.gids[index].is_free()) continue;
    if (index != 0) addresses.push_back(cidr.text());
    gids.push_back(
        {{"index", index}, {"gid", (cidr.ip.is_v4() ? "::ffff:" : "") + cidr.ip.text()}});
  }
  addresses.push_back(port.gids[0].cidr.text());
  return {{"name", interface.name()},
          {"link", port.up ? "up" : "down"},
          {"driver", interface.driver()},
          {"speed_mbps", port.speed_mbps != 0 ? Json(port.speed_mbps) : Json()},
          {"mtu", port.link_mtu},
          {"mac", port.mac.text()},
          {"addresses", addresses},
          {"device", device.name()},
          {"rdma_mtu", port.rdma_mtu()},
          {"vlan", port.vlan != wire::untagged ? Json(port.vlan) : Json()},
          {"icrc", nic::icrc_policy_names()[static_cast<size_t>(port.icrc)]},
          {"gids", gids},
          {"guid", fmt::format("{:016x}", load_be64(guid.data()))},
          {"pci_address", device.config().port.pci_address},
          {"numa_node", device.host().numa_node()},
          {"rate_bps", rate_json(device.config().port.rate)},
          {"pkey", port.pkey},
          {"socket_buffer", buffer ? Json(*buffer) : Json()},
          {"recovery",
           transport::recovery_names()[static_cast<size_t>(device.host().tuning().recovery)]},
          {"congestion",
           transport::congestion_names()[static_cast<size_t>(device.host().tuning().congestion)]}};
}

Json link_json(const nic::LinkSettings& link) {
  return {{"rate_bps", rate_json(link.rate)}, {"delay_ns", link.delay.count()}};
}

Json switch_json(Daemon& daemon, const Credentials& caller) {
  const nic::SwitchSettings& settings = daemon.switch_settings();
  const nic::EcnSettings& ecn = settings.ecn;
  Json json = link_json(settings.link);
  json["buffer"] = settings.buffer;
  json["lossless"] = settings.lossless;
  json["ecn"] = ecn.min == ecn_off.min
                    ? Json()
                    : Json{{"min", ecn.min}, {"max", ecn.max}, {"probability", ecn.probability}};
  json["devices"] = daemon.devices().names_of(daemon.devices().on_switch());
  json["runs"] = Json::array();
  for (const auto& [number, run] : daemon.runs().with_links()) {
    Json& entry = json["runs"].emplace_back(link_json(*run.link));
    entry["pid"] = may_see(caller, {run.uid}) ? Json(run.pid) : Json();
  }
  return json;
}

Json qp_json(const QpSnapshot& qp, const explain::Surroundings& surroundings) {
  return {{"name", or_null(surroundings.qp_name(qp.qpn))},
          {"qpn", raw(qp.qpn)},
          {"type", name(qp.type)},
          {"state", name(qp.state)},
          {"pid", pid_of(qp.owner)},
          {"lcore", qp.lcore},
          {"peer_ip", or_null(qp.peer)},
          {"peer_qpn", raw(qp.attributes.dest_qpn)},
          {"mtu", qp.attributes.mtu},
          {"access", access_json(qp.attributes.access)},
          {"max_dest_rd_atomic", qp.attributes.max_dest_rd_atomic},
          {"expected_psn", qp.expected_psn.value()},
          {"next_psn", qp.next_psn.value()},
          {"msn", qp.msn},
          {"error", qp.cause ? Json(explain::in_words(*qp.cause, surroundings)) : Json()}};
}

Json region_json(const mr::Grant& region) {
  return {{"addr", region.iova},
          {"size", region.length},
          {"rkey", raw(region.key)},
          {"access", access_json(region.access)}};
}

Json static_regions_json(Device& device) {
  Json regions = Json::array();
  for (const auto& shared : device.targets().regions().all()) {
    const StaticRegion& entry = *shared;
    Json region{{"name", entry.config.name}};
    region.update(region_json(entry.region));
    region["pd"] = or_null(entry.config.pd);
    region["file"] = or_null(entry.config.file);
    region["valid"] = entry.region.valid.load();
    regions.push_back(std::move(region));
  }
  return regions;
}

Json clients_json(Device& device, const Credentials& caller) {
  Json clients = Json::array();
  for (const Clients::Open& open : device.clients().contexts()) {
    const verbs::Context& context = open.context;
    if (!may_see(caller, context.owner)) continue;
    Json qps = Json::array();
    Json regions = Json::array();
    context.qps.each([&](const verbs::Qp& qp) { qps.push_back(raw(qp.endpoint->qp.qpn)); });
    context.regions.each([&](const auto& region) { regions.push_back(region_json(region.value)); });
    clients.push_back({{"pid", context.owner.pid},
                       {"uid", context.owner.uid},
                       {"command", open.command},
                       {"lcore", context.lcore},
                       {"pds", context.pds.size()},
                       {"cqs", context.cqs.size()},
                       {"srqs", context.srqs.size()},
                       {"windows", context.windows.size()},
                       {"ahs", context.ahs.size()},
                       {"qps", std::move(qps)},
                       {"mrs", std::move(regions)}});
  }
  return clients;
}

void add_device(Json& status, Device& device, const NicSnapshot& nic, const Credentials& caller) {
  const auto add = [&](const char* key, Json entry) {
    entry["device"] = device.name();
    status[key].push_back(std::move(entry));
  };
  const explain::Surroundings surroundings = device.surroundings();
  if (device.is_present()) {
    add("ports", port_json(device));
  } else {
    status["removed"].push_back(device.name());
  }
  for (const QpSnapshot& qp : nic.qps()) {
    if (may_see(caller, qp.owner)) add("qps", qp_json(qp, surroundings));
  }
  for (Json& region : static_regions_json(device)) add("mrs", std::move(region));
  for (Json& client : clients_json(device, caller)) add("clients", std::move(client));
}

std::string name_of(const verbs::CmSnapshot::Listener& listener, const Devices& devices) {
  if (listener.owner != Owner{} || listener.devices == 0) return "";
  const auto& configs = devices.find(std::countr_zero(listener.devices))->config().listeners;
  const auto config = std::ranges::find_if(configs, [&](const ListenerConfig& other) {
    return other.port == listener.local.port &&
           other.ip.value_or(listener.local.ip) == listener.local.ip;
  });
  return config != configs.end() ? config->name : "";
}

void add_cm(Json& status, Daemon& daemon, DeviceSet covered, const Credentials& caller) {
  const verbs::CmSnapshot snapshot = daemon.cm().snapshot();
  const bool covers_all = covered == ~DeviceSet{0};
  const auto common = [](const auto& entry) {
    return Json{{"pid", pid_of(entry.owner)},
                {"port_space", name(entry.space)},
                {"ip", or_null(entry.local.ip)},
                {"port", entry.local.port}};
  };
  Json listeners = Json::array();
  for (const auto& listener : snapshot.listeners) {
    if (!may_see(caller, listener.owner) || (!covers_all && (listener.devices & covered) == 0))
      continue;
    listeners.push_back(common(listener));
    listeners.back()["name"] = or_null(name_of(listener, daemon.devices()));
    listeners.back()["devices"] = daemon.devices().names_of(listener.devices);
  }
  Json connections = Json::array();
  for (const auto& connection : snapshot.connections) {
    if (!may_see(caller, connection.owner) || !is_among(connection.device, covered)) continue;
    connections.push_back(common(connection));
    connections.back().update({{"peer_ip", or_null(connection.peer.ip)},
                               {"peer_port", connection.peer.port},
                               {"state", name(connection.state)},
                               {"passive", connection.passive},
                               {"qpn", raw(connection.qpn)},
                               {"peer_qpn", raw(connection.peer_qpn)},
                               {"device", daemon.devices().find(connection.device)->name()}});
  }
  const verbs::CmCounts counts = daemon.cm().counts(covered);
  status["listeners"] = std::move(listeners);
  status["connections"] = std::move(connections);
  status["cm"] = {{"channels", counts.channels},
                  {"ids", counts.ids},
                  {"ports", counts.ports},
                  {"queued_events", counts.queued_events},
                  {"connections", counts.manager.connections},
                  {"half_open", counts.manager.half_open},
                  {"time_wait", counts.manager.time_wait}};
}

}  // namespace

void report_status(const Command& command) {
  const auto named = command.named_device();
  const DeviceSet covered = named ? only_device(*named) : ~DeviceSet{0};
  command.daemon.devices().take_snapshot(
      command.devices(), [&daemon = command.daemon, caller = command.caller,
                          answer = command.answer, covered](const Snapshot& snapshot) {
        Json status{{"version", UROCE_VERSION},
                    {"pid", getpid()},
                    {"lcores", snapshot.sleeps.size()},
                    {"poll", daemon.config().busy_poll ? "busy" : "auto"},
                    {"time_scale", daemon.config().time_scale},
                    {"ports", Json::array()},
                    {"removed", Json::array()},
                    {"qps", Json::array()},
                    {"mrs", Json::array()},
                    {"clients", Json::array()},
                    {"sysfs", daemon.tree().root()}};
        for (const NicSnapshot& nic : snapshot.nics)
          add_device(status, daemon.devices().of(nic), nic, caller);
        add_cm(status, daemon, covered, caller);
        const bool has_links =
            daemon.devices().is_switch_in_use() || !daemon.runs().with_links().empty();
        if (has_links && (covered & daemon.devices().on_switch()) != 0)
          status["switch"] = switch_json(daemon, caller);
        answer(status);
      });
}

}  // namespace uroce::emulator
