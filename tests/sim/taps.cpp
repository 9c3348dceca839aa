#include "tests/sim/taps.hpp"

#include <fmt/format.h>

#include <fstream>

#include "explain/analysis.hpp"

namespace uroce::sim {
namespace {

// Every link has one end at the first host.
enum class Place : uint8_t { first_host, middle, other_hosts };
constexpr std::array place_names{"first-host", "middle", "other-hosts"};

using Capture = std::multimap<Time, Bytes>;

// In the middle, a frame has met its fate already or has it still to come.
Capture capture_at(Place place, const std::vector<Passage>& passages, Duration latency,
                   Random& random) {
  Capture capture;
  const Duration half = place == Place::middle ? latency / 2 : Duration{};
  for (const Passage& passage : passages) {
    const bool is_past_fate = place == Place::middle
                                  ? random.percent(50)
                                  : (passage.to == 1) == (place == Place::first_host);
    if (!is_past_fate) capture.emplace(passage.sent + half, passage.frame);
    for (const Time arrival : passage.arrivals) {
      if (is_past_fate) capture.emplace(arrival - half, passage.frame);
    }
  }
  return capture;
}

void write_pcap(const std::string& path, const Capture& capture) {
  constexpr uint32_t second = 1'000'000'000;
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  const auto write = [&](Bytes bytes) {
    file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  };
  write(bytes_of(std::array<uint32_t, 6>{0xa1b23c4d, 0x00040002, 0, 0, 65535, 1}));
  for (const auto& [time, frame] : capture) {
    const int64_t since = (time - Time{}).count();
    const auto size = static_cast<uint32_t>(frame.size());
    write(bytes_of(std::array{static_cast<uint32_t>(since / second),
                              static_cast<uint32_t>(since % second), size, size}));
    write(frame);
  }
}

}  // namespace

void Taps::attach(Network& network, const Scenario& scenario) {
  using enum Reason;
  passages_.clear();
  network.passages = &passages_;
  latency_ = scenario.weather.latency;
  // The programs make mistakes, post receives late and end their QPs, on any network.
  true_findings_ = {receiver_not_ready, rnr_storm,   retransmitted, remote_nak, request_unanswered,
                    sequence_nak,       cm_rejected, cm_resent,     cnp_seen};
  // A storm has the weather, the scripted faults and the ports that fail.
  if (scenario.weather.calm_at != Time{}) true_findings_.insert({psn_gap, psn_late});
  // These two faults make a NIC break the rules.
  for (const nic::FaultAction fault : scenario.faults) {
    if (fault == nic::FaultAction::corrupt) true_findings_.insert(icrc_mismatch);
    if (fault == nic::FaultAction::nak) true_findings_.insert({nak_unfounded, nak_psn_wrong});
  }
}

void Taps::judge(uint64_t seed, Totals& totals) const {
  totals["runs whose captures were judged"] += passages_.empty() ? 0 : 1;
  Random random(seed);
  for (const Place place : {Place::first_host, Place::middle, Place::other_hosts}) {
    const char* const name = place_names[static_cast<size_t>(place)];
    const Capture capture = capture_at(place, passages_, latency_, random);
    if (!folder_.empty()) write_pcap(fmt::format("{}/{}-{}.pcap", folder_, seed, name), capture);
    explain::Analysis analysis({.limit = 1});
    for (const auto& [time, frame] : capture)
      analysis.add(
          {.number = analysis.frames() + 1, .time = (time - Time{}).count(), .bytes = frame});
    analysis.finish();

    for (const explain::Finding& finding : analysis.findings().shown()) {
      if (true_findings_.contains(finding.reason)) continue;
      throw std::logic_error(fmt::format("explain finds {} in frame {} of the capture at {}: {}",
                                         describe(finding.reason).id, finding.event.frame.text(),
                                         name, finding.message));
    }
    totals["captured frames judged"] += analysis.counts().roce;
    totals["findings of loss and repair in captures"] += analysis.findings().total();
    for (const explain::Flow* flow : analysis.connections())
      totals["captured connections paired by their traffic"] +=
          flow->peer != nullptr && !flow->by_cm;
  }
}

}  // namespace uroce::sim
