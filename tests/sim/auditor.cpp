#include "tests/sim/auditor.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "transport/wire/icrc.hpp"

namespace uroce::sim {

void Auditor::on_frame(const nic::FrameEvent& event) {
  const std::string_view fault = event.fault ? event.fault->field : "";
  const bool is_dropped = fault == "drop";
  ++shown;
  drops_ += is_dropped && event.for_all_devices;
  if (event.direction == nic::Direction::rx) {
    ++arrivals_;
    check_verdict(event, is_dropped);
  } else if (event.for_one_device && !is_dropped) {
    departures_ += fault == "duplicate" ? 2 : 1;
  }
}

void Auditor::check_verdict(const nic::FrameEvent& event, bool is_dropped) {
  wire::Packet packet;
  if (wire::parse(event.frame, packet)) return;
  const Incident* verdict = event.verdict;
  const auto expect = [&](bool holds, const char* promise) {
    if (holds) return;
    throw std::logic_error(
        fmt::format("qp {:#x} psn {}, with the verdict {}: expected that {}", raw(packet.dest_qpn),
                    packet.psn.value(),
                    verdict != nullptr ? describe(verdict->refusal.reason).id : "none", promise));
  };
  expect(
      event.party.qpn == packet.dest_qpn && event.party.device == packet.destination.bytes.back(),
      "a frame is shown with the QP and the device that it is for");
  const bool is_damaged =
      packet.icrc() != wire::compute_icrc(packet.ip) && !wire::is_rxe_flush(packet.ip);
  if (verdict == nullptr) {
    // These take a frame before its ICRC is looked at: a full queue of delayed frames, and fail-qp.
    const bool may_be_unread = is_dropped ||
                               (event.fault && event.fault->field != std::string_view("corrupt")) ||
                               script_.applied(nic::FaultAction::fail_qp) != 0;
    return expect(!is_damaged || may_be_unread, "a damaged frame is shown as refused");
  }
  expect(!is_dropped, "a dropped frame reaches no check");
  expect(is_damaged || verdict->refusal.reason != Reason::icrc_mismatch, "its ICRC is wrong");
  expect(verdict->qpn.value_or(packet.dest_qpn) == packet.dest_qpn, "the verdict is on its QP");
  // A NAK's verdict is on the request that it refuses.
  expect(packet.info().is_response() || !verdict->packet || verdict->packet->psn == packet.psn,
         "the verdict is on this frame");
}

void Auditor::check_end() {
  using enum nic::FaultAction;
  using nic::Direction;
  using Counters = nic::PortCounters;
  const uint64_t overflows = scenario_.count(Reason::queue_full) + scenario_.agents_overflows;
  const auto expect = [&](uint64_t seen, uint64_t real, const char* what) {
    if (std::max(seen, real) - std::min(seen, real) <= overflows) return;
    throw std::logic_error(fmt::format("the observer saw {} {}, not {}", seen, what, real));
  };
  expect(arrivals_,
         scenario_.count(&Counters::rx_frames) + scenario_.count(&Counters::looped_frames) +
             script_.applied(duplicate, Direction::rx),
         "arrivals");
  expect(departures_,
         scenario_.count(&Counters::tx_frames) + script_.applied(fail_qp, Direction::tx),
         "departures");
  expect(drops_, script_.applied(drop), "scripted drops");
}

}  // namespace uroce::sim
