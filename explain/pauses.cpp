#include "explain/pauses.hpp"

#include <fmt/format.h>

namespace uroce::explain {
namespace {

void report_pauses(Reason reason, const Pauses::Tally& tally, const Event& first, uint64_t count,
                   Findings& findings) {
  constexpr std::array kinds{
      "PFC for priority 0", "PFC for priority 1", "PFC for priority 2",
      "PFC for priority 3", "PFC for priority 4", "PFC for priority 5",
      "PFC for priority 6", "PFC for priority 7", "PAUSE for the whole link"};
  const auto microseconds = static_cast<uint64_t>(std::abs(tally.latest - first.time)) / 1000;
  Finding* finding =
      findings.add({reason, microseconds, count, 0, kinds[tally.priority]}, first, nullptr);
  if (finding == nullptr) return;
  finding->source = tally.sender.text();
  finding->destination = "01:80:c2:00:00:01";
  finding->has_packet = false;
}

}  // namespace

bool Pauses::take(const Record& record, Findings& findings) {
  constexpr uint16_t pause = 0x0001;
  constexpr uint16_t priority_pause = 0x0101;
  const Bytes bytes = record.bytes;
  const uint16_t opcode = bytes.size() >= 4 ? load_be16(bytes.data()) : 0;
  if (opcode == pause) {
    count(record, whole_link, load_be16(&bytes[2]), findings);
  } else if (opcode == priority_pause && bytes.size() >= 4 + 2 * whole_link) {
    for (uint8_t priority = 0; priority < whole_link; ++priority) {
      if ((bytes[3] >> priority & 1) != 0)
        count(record, priority, load_be16(&bytes[4 + 2 * priority]), findings);
    }
  } else {
    return false;
  }
  ++frames_;
  return true;
}

void Pauses::count(const Record& record, uint8_t priority, uint16_t quanta, Findings& findings) {
  constexpr size_t most_tallies = 65'536;
  constexpr Nanoseconds calm = 100'000'000;  // The longest pause is 34 ms at 1 Gb/s.
  const std::pair key{record.sender.bytes, priority};
  if (tallies_.size() == most_tallies && !tallies_.contains(key)) {
    throw LimitReached(fmt::format(
        "it has pauses of more than {} ports and priorities, which is the limit", most_tallies));
  }
  Tally& tally = tallies_.try_emplace(key, Tally{record.sender, priority}).first->second;
  if (quanta == 0 || record.time - tally.latest > calm) end_run(tally, findings);
  if (quanta == 0) {
    ++tally.resumes;
    return;
  }
  const Event event{.frame = record.number, .time = record.time};
  if (tally.pauses++ == 0) tally.first = event;
  if (tally.run++ == 0) tally.run_start = event;
  tally.quanta += quanta;
  tally.latest = record.time;
  over_time_.add(record.time, 1);
}

void Pauses::end_run(Tally& tally, Findings& findings) {
  constexpr uint64_t storm = 100;
  if (tally.run >= storm)
    report_pauses(Reason::pfc_storm, tally, tally.run_start, tally.run, findings);
  tally.run = 0;
}

void Pauses::finish(Findings& findings) {
  for (auto& [key, tally] : tallies_) {
    if (tally.pauses != 0)
      report_pauses(Reason::pfc_pause, tally, tally.first, tally.pauses, findings);
    end_run(tally, findings);
  }
}

}  // namespace uroce::explain
