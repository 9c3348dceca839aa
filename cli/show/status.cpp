// `uroce status`.
#include "cli/show/cells.hpp"
#include "common/values.hpp"
#include "emulator/config/config.hpp"

namespace uroce::cli {
namespace {

std::string speed(const Json& mbps) {
  if (mbps.is_null()) return "-";
  const auto value = mbps.get<unsigned>();
  return value >= 1000 ? fmt::format("{:g}Gb/s", value / 1000.0) : fmt::format("{}Mb/s", value);
}

void print_ports(const Json& ports, bool several) {
  Table table({"Name", "Link", "Driver", "Speed", "MTU", "Address", "Device", "RDMA MTU", "MAC"});
  DeviceTable gids(several, {"GID", "Address"});
  for (const Json& port : ports) {
    table.add({cell(port["name"]), cell(port["link"]), cell(port["driver"]),
               speed(port["speed_mbps"]), cell(port["mtu"]), cell(port["addresses"][0]),
               cell(port["device"]), cell(port["rdma_mtu"]), cell(port["mac"])});
    for (const Json& gid : port["gids"]) gids.add(port, {cell(gid["index"]), cell(gid["gid"])});
  }
  table.print(false);
  gids.print();
}

std::string link_in_words(const Json& link) {
  const Duration delay(link["delay_ns"].get<int64_t>());
  return (link["rate_bps"].is_null() ? "no limit on the rate" : rate_text(link["rate_bps"])) +
         " and " + (delay == Duration::zero() ? "no delay" : "a delay of " + duration_text(delay));
}

void print_switch(const Json& fabric) {
  const Json& ecn = fabric["ecn"];
  const std::string marking =
      ecn.is_null() ? "marks nothing"
                    : fmt::format("marks from {}, up to {:g}% at {}", size_text(ecn["min"]),
                                  100 * ecn["probability"].get<double>(), size_text(ecn["max"]));
  print_line("");
  print_line("Switch: each link has " + link_in_words(fabric) + ".");
  print_line(fmt::format("  Where links have a rate, a queue holds {}, {} when full, and {}.",
                         size_text(fabric["buffer"]),
                         fabric["lossless"] ? "pauses its senders" : "drops frames", marking));
  for (const Json& run : fabric["runs"]) {
    print_line(fmt::format(
        "  The links of {} have {}.",
        run["pid"].is_null() ? "another user's run" : "the run of pid " + cell(run["pid"]),
        link_in_words(run)));
  }
}

// Only what differs from the defaults.
void print_sending(const Json& port) {
  std::vector<std::string> settings;
  if (const Json rate = port.value("rate_bps", Json()); !rate.is_null())
    settings.push_back("rate " + rate_text(rate));
  for (const auto& [key, usual] : {std::pair{"recovery", "selective"}, {"congestion", "dcqcn"}}) {
    if (port.value(key, usual) != usual) settings.push_back(key + (" " + cell(port[key])));
  }
  if (const uint16_t pkey = port.value("pkey", wire::default_pkey); pkey != wire::default_pkey)
    settings.push_back(fmt::format("pkey {:#06x}", pkey));
  if (!settings.empty()) print_line(cell(port["device"]) + " sends with " + joined(settings) + ".");
}

void print_qps(const Json& qps, bool several) {
  DeviceTable table(several, {"QP", "QPN", "Type", "State", "Peer", "Peer QPN", "MTU",
                              "Expected PSN", "MSN", "Access"});
  for (const Json& qp : qps) {
    table.add(qp, {label_of(qp), hex(qp["qpn"]), cell(qp["type"]), cell(qp["state"]),
                   qp["peer_ip"].is_null() ? "any" : cell(qp["peer_ip"]), hex(qp["peer_qpn"]),
                   cell(qp["mtu"]), cell(qp["expected_psn"]), cell(qp["msn"]), cell(qp["access"])});
  }
  table.print();
  for (const Json& qp : qps) {
    if (!qp["error"].is_null())
      print_line("  " + hex(qp["qpn"]) + (several ? " on " + cell(qp["device"]) : "") +
                 " is in ERR after " + cell(qp["error"]));
  }
}

void print_regions(const Json& status, bool several) {
  DeviceTable table(several, {"Region", "Address", "Size", "Rkey", "Access", "File"});
  const auto add = [&](const std::string& label, const Json& region, const Json& holder) {
    table.add(holder, {label, hex(region["addr"]), size_text(region["size"]),
                       hex(region["rkey"]) + (region.value("valid", true) ? "" : " (invalidated)"),
                       cell(region["access"]), cell(region.value("file", Json()))});
  };
  for (const Json& region : status["mrs"]) add(region["name"], region, region);
  for (const Json& client : status["clients"]) {
    for (const Json& region : client["mrs"]) add("pid " + cell(client["pid"]), region, client);
  }
  table.print();
}

void print_clients(const Json& clients, bool several) {
  DeviceTable table(several, {"Client", "UID", "QPs", "Regions", "CQs", "Command"});
  for (const Json& client : clients) {
    table.add(client,
              {"pid " + cell(client["pid"]), cell(client["uid"]), cell(client["qps"].size()),
               cell(client["mrs"].size()), cell(client["cqs"]), cell(client["command"])});
  }
  table.print();
}

std::string socket_address(const Json& ip, const Json& port) {
  const std::string host = ip.is_null() ? "*" : cell(ip);
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + cell(port);
}

void print_cm(const Json& status, bool several) {
  DeviceTable listeners(several, {"Listener", "Port space", "Address"});
  for (const Json& listener : status["listeners"]) {
    listeners.add(listener, {label_of(listener), cell(listener["port_space"]),
                             socket_address(listener["ip"], listener["port"])});
  }
  listeners.print();
  DeviceTable connections(several, {"Connection", "State", "Address", "Peer", "QPN", "Peer QPN"});
  for (const Json& entry : status["connections"]) {
    connections.add(entry, {entry["pid"].is_null() ? "static" : "pid " + cell(entry["pid"]),
                            cell(entry["state"]), socket_address(entry["ip"], entry["port"]),
                            socket_address(entry["peer_ip"], entry["peer_port"]), hex(entry["qpn"]),
                            hex(entry["peer_qpn"])});
  }
  connections.print();
}

}  // namespace

void show_status(const CommonFlags& common) {
  const Json status = Client::require(common.socket).call(request_for(common, "status"));
  if (printed_json(common, status)) return;
  const bool several = status["ports"].size() + status["removed"].size() > 1;
  print_ports(status["ports"], several);
  if (status.contains("switch")) print_switch(status["switch"]);
  if (const unsigned scale = status.value("time_scale", 1U); scale != 1)
    print_line(fmt::format("Time scale: the devices' timers take {} times as long.", scale));
  for (const Json& port : status["ports"]) print_sending(port);
  for (const Json& name : status["removed"]) print_line(removed_device(name) + ".");
  print_qps(status["qps"], several);
  print_regions(status, several);
  print_clients(status["clients"], several);
  print_cm(status, several);
}

}  // namespace uroce::cli
