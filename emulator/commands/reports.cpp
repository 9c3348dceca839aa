// The JSON of `stats` and `why`.
#include "emulator/commands/report_fields.hpp"

namespace uroce::emulator {
namespace {

template <class Counters>
void add_counters(Json& to, const Counters& counters) {
  Counters::each([&](const char* name, auto member) {
    to[name] = to.value(name, uint64_t{0}) + counters.*member;
  });
}

// An lcore sleeps for all its devices at once.
void add_pipeline(Json& to, const PipelineSnapshot& pipeline, std::optional<uint64_t> sleeps) {
  add_counters(to, pipeline.port);
  if (sleeps) to["sleeps"] = to.value("sleeps", uint64_t{0}) + *sleeps;
  add_counters(to, pipeline.totals);
}

Json reasons_json(const nic::ReasonCounts& counts) {
  Json reasons = Json::object();
  for (const ReasonInfo& info : all_reasons())
    reasons[info.id] = counts[static_cast<size_t>(info.reason)];
  return reasons;
}

void add_qps(Json& qps, Device& device, const NicSnapshot& nic, bool several,
             const Credentials& caller) {
  for (const QpSnapshot& qp : nic.qps()) {
    if (!may_see(caller, qp.owner)) continue;
    qps.push_back({{"name", or_null(device.targets().name_of(qp.qpn))},
                   {"qpn", raw(qp.qpn)},
                   {"pid", pid_of(qp.owner)}});
    // Scripts take each other field for a counter, and those that know one device must go on.
    if (several) qps.back()["device"] = device.name();
    add_counters(qps.back(), qp.counters);
  }
}

Json queues_json(const Snapshot& snapshot, const Devices& all) {
  Json queues = Json::array();
  for (const NicSnapshot& nic : snapshot.nics) {
    if (!nic.queue) continue;
    Json& queue = queues.emplace_back(Json{{"device", all.of(nic).name()}});
    for (const QueueField& field : queue_fields) queue[field.name] = *nic.queue.*field.member;
  }
  return queues;
}

// `counts` starts as those that are no device's.
Json stats_json(const Snapshot& snapshot, const Devices& all, nic::ReasonCounts counts,
                const Credentials& caller) {
  Json totals = Json::object();
  Json lcores = Json::array();
  Json qps = Json::array();
  Json devices = Json::array();
  for (size_t lcore = 0; lcore < snapshot.sleeps.size(); ++lcore)
    lcores.push_back({{"lcore", lcore}});
  for (const NicSnapshot& nic : snapshot.nics) {
    Json own = Json::object();
    for (size_t lcore = 0; lcore < lcores.size(); ++lcore) {
      const uint64_t sleeps = devices.empty() ? snapshot.sleeps[lcore] : 0;
      add_pipeline(totals, nic.pipelines[lcore], sleeps);
      add_pipeline(lcores[lcore], nic.pipelines[lcore], sleeps);
      add_pipeline(own, nic.pipelines[lcore], std::nullopt);
    }
    const nic::ReasonCounts reasons = nic.reasons();
    std::ranges::transform(counts, reasons, counts.begin(), std::plus{});
    add_qps(qps, all.of(nic), nic, all.size() > 1, caller);
    devices.push_back({{"device", all.of(nic).name()},
                       {"totals", std::move(own)},
                       {"reasons", reasons_json(reasons)}});
  }
  Json stats{{"totals", std::move(totals)},
             {"reasons", reasons_json(counts)},
             {"lcores", std::move(lcores)},
             {"qps", std::move(qps)},
             {"devices", std::move(devices)}};
  if (all.is_switch_in_use()) stats["queues"] = queues_json(snapshot, all);
  return stats;
}

double seconds_of(Journal::WallTime time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

}  // namespace

Json entry_json(const Journal::Entry& entry, const Devices& devices) {
  const explain::Surroundings surroundings = devices.surroundings(entry.device);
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
          {"cause", incident.cause ? Json(describe(incident.cause->refusal.reason).id) : Json()},
          {"device", entry.device ? Json(devices.find(*entry.device)->name()) : Json()}};
}

void report_stats(const Command& command) {
  command.daemon.devices().take_snapshot(
      command.devices(),
      [&daemon = command.daemon, caller = command.caller, answer = command.answer,
       named = command.named_device()](const Snapshot& snapshot) {
        const nic::ReasonCounts own =
            named ? nic::ReasonCounts{} : daemon.journal().counts(std::nullopt);
        answer(stats_json(snapshot, daemon.devices(), own, caller));
      });
}

// What befell the daemon itself may explain a device's trouble, so it is always shown.
void report_why(const Command& command) {
  const bool clear = command.request.value("clear", false);
  if (clear && !command.caller.is_trusted())
    throw std::runtime_error("only the daemon's user and root may clear it");
  for (Device* device : command.devices()) device->host().interface().refresh();
  // So that the answer covers every frame that has already arrived.
  const Callback report = [&daemon = command.daemon, caller = command.caller,
                           answer = command.answer, named = command.named_device(), clear] {
    Json entries = Json::array();
    for (const Journal::Entry& entry : daemon.journal().entries()) {
      if (may_see(caller, entry.incident.owner) &&
          (!named || !entry.device || entry.device == named))
        entries.push_back(entry_json(entry, daemon.devices()));
    }
    if (clear) daemon.journal().clear(named);
    answer(entries);
  };
  Lcores& lcores = command.daemon.lcores();
  lcores.when_handed_over([&lcores, report] { lcores.when_caught_up(report); });
}

}  // namespace uroce::emulator
