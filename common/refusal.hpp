// What a check returns when it says no, and the record of it that reaches `uroce why`.
// Both are plain data: only the control thread makes sentences.
#pragma once

#include <optional>
#include <string_view>

#include "common/address.hpp"
#include "common/ids.hpp"
#include "common/reason.hpp"

namespace uroce {

// The reason's row in the table says what each value means.
struct Refusal {
  Reason reason{};
  uint64_t expected = 0;
  uint64_t actual = 0;
  uint64_t detail = 0;
  const char* field = "";  // Always a literal.
  uint64_t length = 0;

  bool operator==(const Refusal& other) const {
    return reason == other.reason && expected == other.expected && actual == other.actual &&
           detail == other.detail && std::string_view(field) == other.field &&
           length == other.length;
  }
};

// A refusal, or none; in an `if`, it is true when the check refuses. It tells the compiler that
// refusals are rare: it would take the path that passes forty checks for the unlikely one, and make
// that small rather than fast.
struct Objection : std::optional<Refusal> {
  Objection() = default;
  Objection(std::nullopt_t) {}
  Objection(const Refusal& refusal) : optional(refusal) { is_rare(); }

  explicit operator bool() const { return __builtin_expect(has_value() ? 1 : 0, 0) != 0; }

 private:
  [[gnu::cold, gnu::noinline]] static void is_rare() { asm(""); }
};

// The packet that a refusal is about.
struct PacketId {
  uint8_t opcode = 0;
  Psn psn;
};

// A response that was dropped before it could reach the requester that waited for it.
struct DroppedAnswer {
  Reason reason{};
  PacketId packet{};
  Qpn qpn{};      // To which it was sent.
  Qpn due_qpn{};  // The requester's.
};

// The refusal that put a QP in the error state.
struct Cause {
  Refusal refusal;
  std::optional<PacketId> packet{};
  std::optional<DroppedAnswer> dropped{};
};

struct Incident {
  Refusal refusal;
  Answer answer = describe(refusal.reason).answer;
  Owner owner{};
  std::optional<Qpn> qpn{};
  std::optional<PacketId> packet{};
  Ip peer{};                       // Unspecified where there is none.
  Ip address{};                    // Another address that the message names.
  bool outgoing = false;           // The packet went to the peer, rather than came from it.
  bool fatal = false;              // It put the QP in the error state.
  bool is_of_kept_packet = false;  // The packet came earlier, after a gap that is now filled.
  std::optional<Cause> cause{};
  uint32_t count = 1;                      // The packets that it stands for.
  std::optional<DroppedAnswer> dropped{};  // What came back, when the retries have run out.
};

}  // namespace uroce
