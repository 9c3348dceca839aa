#include "common/reason.hpp"

#include <algorithm>
#include <array>

#include "common/reasons/captures.hpp"
#include "common/reasons/connections.hpp"
#include "common/reasons/faults.hpp"
#include "common/reasons/frames.hpp"
#include "common/reasons/requester.hpp"
#include "common/reasons/responder.hpp"
#include "common/reasons/verbs.hpp"

namespace uroce {
namespace {

using enum Answer;

constexpr auto joined(const auto&... parts) {
  std::array<ReasonInfo, reason_count> all{};
  auto* next = all.begin();
  ((next = std::ranges::copy(parts, next).out), ...);
  return all;
}

constexpr auto table =
    joined(reasons::frames, reasons::responder, reasons::requester, reasons::verbs,
           reasons::connections, reasons::captures, reasons::faults);

constexpr bool in_enum_order() {
  for (size_t i = 0; i < table.size(); ++i) {
    if (static_cast<size_t>(table[i].reason) != i) return false;
  }
  return true;
}
static_assert(in_enum_order());

}  // namespace

const ReasonInfo& describe(Reason reason) { return table[static_cast<size_t>(reason)]; }

std::span<const ReasonInfo> all_reasons() { return table; }

const char* name(Answer answer) {
  switch (answer) {
    case drop: return "dropped";
    case nak_sequence: return "NAK PSN sequence error (0x60)";
    case nak_invalid: return "NAK invalid request (0x61)";
    case nak_access: return "NAK remote access error (0x62)";
    case nak_operational: return "NAK remote operational error (0x63)";
    case rnr: return "RNR NAK";
    case replayed: return "answered again";
    case accepted: return "accepted";
    case retry: return "sent again";
    case completion: return "error completion";
    case event: return "error event";
    case error_code: return "verb refused";
    case reject: return "CM REJ";
    case fault: return "scripted fault";
  }
  return "";
}

}  // namespace uroce
