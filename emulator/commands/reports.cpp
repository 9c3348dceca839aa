// The JSON of `status`, `stats` and `why`. Its fields are a promise: add to them, change none.
#include "common/json.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/device.hpp"
#include "emulator/lcore/snapshot.hpp"

namespace uroce::emulator {
namespace {

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json or_null(const Ip& ip) { return ip.is_unspecified() ? Json() : Json(ip.text()); }
Json pid_of(const Owner& owner) { return owner == Owner{} ? Json() : Json(owner.pid); }

Json access_json(Access access) {
  Json words = Json::array();
  for (const Access right : {rights::remote_write, rights::remote_read, rights::remote_atomic}) {
    if ((access & right) != 0) words.push_back(rights::name(right));
  }
  return words;
}

Json port_json(Device& device) {
  constexpr std::array icrc_names{"check", "warn", "ignore"};
  const Interface& interface = device.interface();
  const PortState& port = interface.state();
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
          {"device", device.config().port.device},
          {"rdma_mtu", port.rdma_mtu()},
          {"vlan", port.vlan != wire::untagged ? Json(port.vlan) : Json()},
          {"icrc", icrc_names[static_cast<size_t>(port.icrc)]},
          {"gids", gids}};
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
  for (const StaticRegion& entry : device.regions().all()) {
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

void add_cm(Json& status, Device& device, const Credentials& caller) {
  const verbs::CmSnapshot snapshot = device.cm().snapshot();
  const auto common = [](const auto& entry) {
    return Json{{"pid", pid_of(entry.owner)},
                {"port_space", name(entry.space)},
                {"ip", or_null(entry.local.ip)},
                {"port", entry.local.port}};
  };
  Json listeners = Json::array();
  for (const auto& listener : snapshot.listeners) {
    if (!may_see(caller, listener.owner)) continue;
    const auto& configs = device.config().listeners;
    const auto config = std::ranges::find_if(configs, [&](const ListenerConfig& other) {
      return listener.owner == Owner{} && other.port == listener.local.port &&
             other.ip.value_or(listener.local.ip) == listener.local.ip;
    });
    listeners.push_back(common(listener));
    listeners.back()["name"] = or_null(config != configs.end() ? config->name : "");
  }
  Json connections = Json::array();
  for (const auto& connection : snapshot.connections) {
    if (!may_see(caller, connection.owner)) continue;
    connections.push_back(common(connection));
    connections.back().update({{"peer_ip", or_null(connection.peer.ip)},
                               {"peer_port", connection.peer.port},
                               {"state", name(connection.state)},
                               {"passive", connection.passive},
                               {"qpn", raw(connection.qpn)},
                               {"peer_qpn", raw(connection.peer_qpn)}});
  }
  const verbs::CmCounts counts = device.cm().counts();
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

template <class Counters>
void add_counters(Json& to, const Counters& counters) {
  Counters::each([&](const char* name, auto member) {
    to[name] = to.value(name, uint64_t{0}) + counters.*member;
  });
}

double seconds_of(Journal::WallTime time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

Json entry_json(const Journal::Entry& entry, const explain::Surroundings& surroundings) {
  const Incident& incident = entry.incident;
  const explain::Explanation text = explain::in_words(incident, surroundings);
  return {{"reason", describe(incident.refusal.reason).id},
          {"message", text.message + (text.fix.empty() ? "" : " Fix: " + text.fix)},
          {"summary", text.headline},
          {"explanation", text.message},
          {"fix", or_null(text.fix)},
          {"answer", name(incident.answer)},
          {"fatal", incident.fatal},
          {"count", entry.count},
          {"first_time", seconds_of(entry.first)},
          {"time", seconds_of(entry.last)},
          {"qpn", incident.qpn ? Json(raw(*incident.qpn)) : Json()},
          {"qp", or_null(incident.qpn ? surroundings.qp_name(*incident.qpn) : "")},
          {"pid", pid_of(incident.owner)},
          {"opcode", incident.packet ? Json(wire::opcode_name(incident.packet->opcode)) : Json()},
          {"psn", incident.packet ? Json(incident.packet->psn.value()) : Json()},
          {"peer", or_null(incident.peer)},
          {"expected", incident.refusal.expected},
          {"actual", incident.refusal.actual},
          {"cause", incident.cause ? Json(describe(incident.cause->refusal.reason).id) : Json()}};
}

}  // namespace

void report_status(const Command& command) {
  command.device.interface().refresh();
  take_snapshot(command.device.lcores(), [&device = command.device, caller = command.caller,
                                          answer = command.answer](const Snapshot& snapshot) {
    const explain::Surroundings surroundings = device.surroundings();
    Json qps = Json::array();
    for (const QpSnapshot& qp : snapshot.qps()) {
      if (may_see(caller, qp.owner)) qps.push_back(qp_json(qp, surroundings));
    }
    Json status{{"version", UROCE_VERSION},
                {"pid", getpid()},
                {"lcores", snapshot.lcores.size()},
                {"poll", device.config().daemon.busy_poll ? "busy" : "auto"},
                {"ports", Json::array({port_json(device)})},
                {"qps", std::move(qps)},
                {"mrs", static_regions_json(device)},
                {"clients", clients_json(device, caller)},
                {"sysfs", device.clients().sysfs_root()}};
    add_cm(status, device, caller);
    answer(status);
  });
}

void report_stats(const Command& command) {
  command.device.interface().refresh();
  take_snapshot(command.device.lcores(), [&device = command.device, caller = command.caller,
                                          answer = command.answer](const Snapshot& snapshot) {
    Json totals = Json::object();
    Json lcores = Json::array();
    ReasonCounts counts = device.journal().counts();
    for (const LcoreSnapshot& lcore : snapshot.lcores) {
      Json own{{"lcore", lcores.size()}};
      for (Json* to : {&own, &totals}) {
        add_counters(*to, lcore.port);
        add_counters(*to, lcore.totals);
      }
      lcores.push_back(std::move(own));
      std::ranges::transform(counts, lcore.reasons, counts.begin(), std::plus{});
    }
    Json reasons = Json::object();
    for (const ReasonInfo& info : all_reasons())
      reasons[info.id] = counts[static_cast<size_t>(info.reason)];
    const explain::Surroundings surroundings = device.surroundings();
    Json qps = Json::array();
    for (const QpSnapshot& qp : snapshot.qps()) {
      if (!may_see(caller, qp.owner)) continue;
      qps.push_back({{"name", or_null(surroundings.qp_name(qp.qpn))},
                     {"qpn", raw(qp.qpn)},
                     {"pid", pid_of(qp.owner)}});
      add_counters(qps.back(), qp.counters);
    }
    answer({{"totals", std::move(totals)},
            {"reasons", std::move(reasons)},
            {"lcores", std::move(lcores)},
            {"qps", std::move(qps)}});
  });
}

void report_why(const Command& command) {
  const bool clear = command.request.value("clear", false);
  if (clear && !command.caller.is_trusted())
    throw std::runtime_error("only the daemon's user and root may clear it");
  command.device.interface().refresh();
  // So that the answer covers every frame that has already arrived.
  command.device.lcores().when_caught_up(
      [&device = command.device, caller = command.caller, answer = command.answer, clear] {
        const explain::Surroundings surroundings = device.surroundings();
        Json entries = Json::array();
        for (const Journal::Entry& entry : device.journal().entries()) {
          if (may_see(caller, entry.incident.owner))
            entries.push_back(entry_json(entry, surroundings));
        }
        if (clear) device.journal().clear();
        answer(entries);
      });
}

}  // namespace uroce::emulator
