// The text of `status`, `stats`, `why` and `reasons`, made from their JSON.
#include <fmt/format.h>

#include <ctime>
#include <thread>

#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "cli/table.hpp"
#include "common/json.hpp"
#include "common/reason.hpp"
#include "common/values.hpp"
#include "emulator/config/config.hpp"

namespace uroce::cli {
namespace {

std::string cell(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_string()) return value;
  if (!value.is_array()) return value.dump();
  std::string text;
  for (const Json& item : value) text += (text.empty() ? "" : ",") + cell(item);
  return text.empty() ? "-" : text;
}

std::string hex(const Json& value) {
  return value.is_null() ? "-" : fmt::format("{:#x}", value.get<uint64_t>());
}

std::string speed(const Json& mbps) {
  if (mbps.is_null()) return "-";
  const auto value = mbps.get<unsigned>();
  return value >= 1000 ? fmt::format("{:g}Gb/s", value / 1000.0) : fmt::format("{}Mb/s", value);
}

std::string label_of(const Json& qp) {
  return qp["name"].is_null() ? "pid " + cell(qp["pid"]) : cell(qp["name"]);
}

void print_line(const std::string& line) { std::puts(printable(line).c_str()); }

// Prints the JSON if that is what was asked for.
bool printed_json(const CommonFlags& common, const Json& value) {
  if (common.json) std::puts(json_text(value, 2).c_str());
  return common.json;
}

// A table of what belongs to devices. Among several, each row ends in its device.
class DeviceTable : public Table {
 public:
  DeviceTable(bool several, Row headings)
      : Table(with_device(several, std::move(headings), "Device")), several_(several) {}

  void add(const Json& entry, Row row) {
    const Json device = entry.value("devices", entry.value("device", Json()));
    Table::add(with_device(several_, std::move(row), cell(device)));
  }

 private:
  static Row with_device(bool several, Row row, const std::string& device) {
    if (several) row.push_back(device);
    return row;
  }

  bool several_;
};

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

void print_device_counters(const Json& devices) {
  Table table(
      {"Device", "RX frames", "TX frames", "Looped", "RX bytes", "TX bytes", "Resent", "Refusals"});
  for (const Json& device : devices) {
    Table::Row row{cell(device["device"])};
    for (const char* key : {"rx_frames", "tx_frames", "looped_frames", "rx_bytes", "tx_bytes",
                            "retransmitted", "refusals"}) {
      row.push_back(cell(device["totals"][key]));
    }
    table.add(row);
  }
  table.print();
}

void print_queues(const Json& stats) {
  Table table({"Switch queue", "Depth", "Peak", "Marks", "Pauses", "Drops"});
  for (const Json& queue : stats.value("queues", Json::array())) {
    Table::Row row{"to " + cell(queue["device"])};
    for (const char* key : {"depth", "peak_depth", "marks", "pauses", "drops"})
      row.push_back(cell(queue[key]));
    table.add(row);
  }
  table.print();
}

void print_counters(const Json& stats) {
  Table totals({"Counter", "Value"});
  for (const auto& [name, value] : stats["totals"].items()) totals.add({name, cell(value)});
  totals.print(false);
  Table reasons({"Reason", "Count"});
  for (const auto& [id, count] : stats["reasons"].items()) {
    if (count != 0) reasons.add({id, cell(count)});
  }
  reasons.print();
  const bool several = stats["devices"].size() > 1;
  if (several) print_device_counters(stats["devices"]);
  print_queues(stats);
  DeviceTable qps(several, {"QP", "QPN", "RX packets", "TX packets", "Sends", "Writes", "Reads",
                            "Atomics", "NAKs sent", "Resent", "Refusals"});
  for (const Json& qp : stats["qps"]) {
    Table::Row row{label_of(qp), hex(qp["qpn"])};
    for (const char* key : {"rx_packets", "tx_packets", "sends", "writes", "reads", "atomics",
                            "naks_sent", "retransmitted", "refusals"}) {
      row.push_back(cell(qp[key]));
    }
    qps.add(qp, row);
  }
  qps.print();
}

// A row for each lcore, for each of several devices, and for each QP that did something in the last
// `seconds`.
void print_rates(const Json& before, const Json& after, double seconds) {
  Table table({"", "RX packets/s", "RX Mb/s", "TX packets/s", "TX Mb/s", "Resent/s", "Refusals/s"});
  const auto add = [&](const std::string& label, const Json& then, const Json& now) {
    const auto rate = [&](const char* key, double scale = 1) {
      return fmt::format("{:.{}f}", (now.value(key, 0.0) - then.value(key, 0.0)) * scale / seconds,
                         scale < 1 ? 1 : 0);
    };
    table.add({label, rate("rx_packets"), rate("rx_bytes", 8e-6), rate("tx_packets"),
               rate("tx_bytes", 8e-6), rate("retransmitted"), rate("refusals")});
  };
  for (size_t i = 0; i < after["lcores"].size(); ++i)
    add(fmt::format("lcore {}", i), before["lcores"][i], after["lcores"][i]);
  const bool several = after["devices"].size() > 1;
  const auto key_of = [&](const Json& qp) { return qp.value("device", "") + " " + hex(qp["qpn"]); };
  std::map<std::string, Json> earlier;
  for (const Json& device : before["devices"]) earlier[device["device"]] = device["totals"];
  for (const Json& qp : before["qps"]) earlier[key_of(qp)] = qp;
  const auto earlier_of = [&](const std::string& key) {
    return earlier.try_emplace(key, Json::object()).first->second;
  };
  for (const Json& device : several ? after["devices"] : Json::array())
    add(device["device"], earlier_of(device["device"]), device["totals"]);
  for (const Json& qp : after["qps"]) {
    const Json then = earlier_of(key_of(qp));
    if (then != qp)
      add("qp " + (several ? key_of(qp) : hex(qp["qpn"])) + " (" + label_of(qp) + ")", then, qp);
  }
  if (isatty(STDOUT_FILENO) != 0) std::fputs("\033[H\033[2J", stdout);
  table.print();
  print_queues(after);
}

std::string clock_time(double seconds) {
  const auto whole = static_cast<time_t>(seconds);
  tm local{};
  localtime_r(&whole, &local);
  return fmt::format("{:02}:{:02}:{:02}.{:03}", local.tm_hour, local.tm_min, local.tm_sec,
                     static_cast<int>((seconds - static_cast<double>(whole)) * 1000));
}

void print_entry(const Json& entry) {
  const std::string repeats = entry["count"] == 1
                                  ? ""
                                  : fmt::format(", {} times since {}", cell(entry["count"]),
                                                clock_time(entry["first_time"]));
  print_line(fmt::format("{}  {}  [{}{}]", clock_time(entry["time"]), cell(entry["summary"]),
                         cell(entry["reason"]), repeats));
  print_line("  " + cell(entry["explanation"]));
  if (!entry["fix"].is_null()) print_line("  Fix: " + cell(entry["fix"]));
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

void show_stats(const CommonFlags& common, bool watch) {
  using Clock = std::chrono::steady_clock;
  Client client = Client::require(common.socket);
  const Json request = request_for(common, "stats");
  Json stats = client.call(request);
  if (!watch) {
    if (!printed_json(common, stats)) print_counters(stats);
    return;
  }
  for (auto then = Clock::now(); std::fflush(stdout) == 0;) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const Json before = std::exchange(stats, client.call(request));
    const std::chrono::duration<double> elapsed = Clock::now() - then;
    then = Clock::now();
    if (common.json) {
      std::puts(json_text(stats).c_str());
    } else {
      print_rates(before, stats, elapsed.count());
    }
  }
}

void show_why(const CommonFlags& common, bool all, bool clear) {
  constexpr size_t first_shown = 2;
  constexpr size_t latest_shown = 4;
  Json request = request_for(common, "why");
  request["clear"] = clear;
  const Json entries = Client::require(common.socket).call(request);
  if (printed_json(common, entries)) return;
  if (entries.empty()) std::puts("Nothing was refused or dropped.");
  std::map<std::string, size_t> seen;
  std::map<std::string, size_t> total;
  for (const Json& entry : entries) ++total[entry["reason"]];
  size_t hidden = 0;
  for (const Json& entry : entries) {
    const size_t place = seen[entry["reason"]]++;
    if (all || place < first_shown || place + latest_shown >= total[entry["reason"]]) {
      print_entry(entry);
    } else {
      ++hidden;
    }
  }
  if (hidden != 0) fmt::print("{} similar entries are left out; --all shows them.\n", hidden);
}

void show_reasons(const CommonFlags& common) {
  Json reasons = Json::array();
  for (const ReasonInfo& info : all_reasons()) {
    reasons.push_back({{"reason", info.id},
                       {"answer", name(info.answer)},
                       {"in_why", info.volume != Volume::counted},
                       {"message", info.message},
                       {"fix", info.fix}});
  }
  if (printed_json(common, reasons)) return;
  Table table({"Reason", "Answer", "Message"});
  for (const Json& reason : reasons)
    table.add({reason["reason"], reason["answer"], reason["message"]});
  table.print(false);
}

}  // namespace uroce::cli
