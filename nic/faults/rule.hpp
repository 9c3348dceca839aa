// A scripted fault: what it matches, and what it does. docs/faults.md describes the fields.
#pragma once

#include <algorithm>
#include <atomic>
#include <bitset>
#include <memory>
#include <string>
#include <vector>

#include "common/address.hpp"
#include "common/fields.hpp"
#include "nic/frame.hpp"

namespace uroce::nic {

enum class FaultAction : uint8_t {
  drop,
  duplicate,
  delay,
  reorder,
  corrupt,
  ecn,
  rnr,
  nak,
  fail_qp,
  port_down,
  fail_alloc
};

// By field name, as the user wrote them: on the command line, or in a [[fault]].
using FaultFields = Fields::Values;

struct FaultField {
  const char* name;
  const char* help;
};
// All but "action".
std::span<const FaultField> fault_fields();

// The other end of the frames that a fault matches.
struct FaultPeer {
  bool has(const Mac& mac, const Ip& ip) const {
    return std::ranges::count(macs, mac) != 0 || std::ranges::count(ips, ip) != 0;
  }

  std::optional<unsigned> device{};  // If it is one of ours.
  std::vector<Mac> macs{};
  std::vector<Ip> ips{};
};

struct FaultSpec {
  // Throws BadField. `seed` serves if the fields need one and have none. The caller looks up
  // the field "device", and "peer" unless that is an address.
  static FaultSpec parse(const FaultFields& fields, uint64_t seed);

  bool acts_on_frames() const { return action != FaultAction::fail_alloc; }

  bool waits_for_a_frame() const {
    return action != FaultAction::fail_qp || !qpn || fields.size() - fields.count("device") != 2;
  }
  bool is_for(unsigned number) const { return device.value_or(number) == number; }

  FaultFields fields;
  FaultAction action = FaultAction::drop;
  std::optional<unsigned> device;  // None is all.
  std::optional<FaultPeer> peer;
  std::optional<Direction> direction;
  std::optional<uint32_t> pid;
  std::optional<Qpn> qpn;
  std::bitset<256> opcodes;
  std::optional<Psn> psn;
  bool psn_is_relative = false;  // To the QP's first PSN in that direction.
  uint32_t attempt = 0;          // 0 is any.
  uint64_t skip = 0;
  uint64_t count = UINT64_MAX;
  double probability = 1;
  uint64_t seed = 0;
  Duration delay{};
  Duration lifetime = Duration::max();
  Reason forced{};     // For rnr and nak.
  std::string object;  // For fail-alloc. Empty is any.
};

// A fault that is set. The lcores share it.
struct FaultRule {
  bool covers(unsigned device, const Owner& owner) const {
    return spec.is_for(device) && (!uid || owner.uid == *uid) && (run == 0 || owner.run == run) &&
           spec.pid.value_or(owner.pid) == owner.pid;
  }
  // Counts one match, and says whether the fault applies to it. The same `choice` and seed always
  // fall the same way; with no choice, the match's number stands in.
  bool applies(std::optional<uint64_t> choice = {});
  Refusal note() const { return {.reason = spec.forced, .actual = id, .field = name(spec.action)}; }

  FaultSpec spec;
  uint32_t id = 0;
  std::optional<uint32_t> uid{};  // It touches only this user's traffic,
  uint32_t run = 0;               // and only this run's.
  std::atomic<uint64_t> matched = 0;
  std::atomic<uint64_t> applied = 0;
  std::atomic<uint32_t> first_qp = 0;  // The first that it saw, with the device above its number.
};

using FaultRules = std::vector<std::shared_ptr<FaultRule>>;

// Spreads the bits of a number evenly.
constexpr uint64_t scramble(uint64_t value) {
  for (int round = 0; round < 3; ++round) value = (value ^ (value >> 31)) * 0x9e3779b97f4a7c15 + 1;
  return value;
}

}  // namespace uroce::nic
