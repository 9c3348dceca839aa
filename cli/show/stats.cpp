// `uroce stats`.
#include <unistd.h>

#include <thread>

#include "cli/show/cells.hpp"

namespace uroce::cli {
namespace {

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

}  // namespace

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

}  // namespace uroce::cli
