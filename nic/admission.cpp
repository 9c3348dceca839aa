#include "nic/admission.hpp"

namespace uroce::nic {
namespace {

// Ethernet, IPv4, UDP, the BTH and the ICRC.
constexpr size_t fewest_header_bytes = 58;
// An ACK or a CNP that waited for the turn of every other QP would come too late. So this many
// frames with no payload may go ahead of each that waits.
constexpr uint32_t most_jumps = 32;

int64_t cost_of(size_t length) { return static_cast<int64_t>(bytes_on_link(length)); }

}  // namespace

Admission::Admission(PipelineState& state, Uplinks* uplinks)
    : state_(state),
      uplinks_(uplinks),
      is_always_on_(state.backplane.timetable.rate() != 0 ||
                    (uplinks != nullptr && uplinks->is_timed)),
      port_{&state.backplane.timetable},
      link_{uplinks != nullptr ? &uplinks->common : nullptr},
      run_link_{uplinks != nullptr ? &uplinks->of_runs : nullptr} {}

bool Admission::is_on_run_link(const Owner& owner) const {
  return uplinks_ != nullptr && std::ranges::count(state_.worker.shaped_runs, owner.run) != 0;
}

uint64_t Admission::line_rate(const Owner& owner) const {
  const Timetable* const link = (is_on_run_link(owner) ? run_link_ : link_).timetable;
  const auto [lower, higher] =
      std::minmax({port_.timetable->rate(), link != nullptr ? link->rate() : 0});
  if (higher == 0) return uint64_t{state_.port.speed_mbps} * 1'000'000;
  return lower != 0 ? lower : higher;
}

bool Admission::admits(const Owner& owner, size_t payload_bytes) {
  const int64_t bytes = cost_of(fewest_header_bytes + payload_bytes);
  const bool may_jump = payload_bytes == 0;
  Account& link = link_of(owner);
  if (!is_open(link, bytes, may_jump) || !is_open(port_, bytes, may_jump)) return false;
  spend(link, bytes);
  spend(port_, bytes);
  return true;
}

// These are few, and wait in one line whoever owns them. So they wait for a link in the switch,
// where one run's hold up no other's.
bool Admission::admits_for_agent(const Owner& owner, size_t length) {
  if (!is_open(port_, cost_of(length), false)) return false;
  spend(port_, cost_of(length));
  if (Timetable* link = link_of(owner).timetable) link->book(state_.now, bytes_on_link(length));
  return true;
}

void Admission::settle(const Owner& owner, size_t payload_bytes, size_t length) {
  const int64_t rest = cost_of(length) - cost_of(fewest_header_bytes + payload_bytes);
  for (const Account* account : {&link_of(owner), &port_}) {
    if (rest > 0 && account->timetable != nullptr) account->timetable->book(state_.now, rest);
  }
}

// A frame is made ahead of its time by as much as the thread may wake late, so that the link stays
// busy meanwhile.
bool Admission::is_open(Account& account, int64_t bytes, bool may_jump) {
  if (account.timetable == nullptr) return true;
  if (account.timetable->is_closed.load(std::memory_order_relaxed)) {
    state_.paused = true;
    return false;
  }
  // What was booked at another rate is void.
  if (const uint64_t rate = account.timetable->rate(); rate != account.rate)
    account = {account.timetable, rate};
  if (account.opens_at <= state_.now && account.booked < bytes) {
    const Time start = account.timetable->book(state_.now, bytes - account.booked);
    account.opens_at = start - state_.worker.lateness;
    account.booked = bytes;
    account.jumps = 0;
  }
  if (account.opens_at <= state_.now || (may_jump && account.jumps < most_jumps)) return true;
  state_.admits_at = std::min(state_.admits_at, account.opens_at);
  return false;
}

void Admission::spend(Account& account, int64_t bytes) const {
  if (account.timetable == nullptr) return;
  // A frame that goes ahead takes time of its own, unless the booking is just its size.
  if (account.opens_at > state_.now) ++account.jumps;
  if (account.opens_at <= state_.now || account.booked == bytes) {
    account.booked -= bytes;
  } else {
    account.timetable->book(state_.now, bytes);
  }
}

}  // namespace uroce::nic
