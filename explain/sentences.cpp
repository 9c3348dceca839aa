#include "explain/sentences.hpp"

#include <fmt/format.h>

#include "transport/wire/inet.hpp"
#include "transport/wire/opcode.hpp"

namespace uroce::explain {
namespace {

// A header field's value, as a dissector shows it.
std::string value_of(std::string_view field, uint64_t value) {
  if (field == "opcode") return wire::opcode_name(static_cast<uint8_t>(value));
  return field == "AETH syndrome" ? fmt::format("{:#04x}", value) : std::to_string(value);
}

// `detail` PSNs are outstanding, from `expected` on.
std::string outstanding(const Refusal& refusal) {
  if (refusal.detail == 0) return "Nothing is outstanding.";
  if (refusal.detail == 1) return fmt::format("PSN {} is outstanding.", refusal.expected);
  return fmt::format("PSNs {} to {} are outstanding.", refusal.expected,
                     (refusal.expected + refusal.detail - 1) & mask24);
}

std::string text_of(const PacketId& packet) {
  return fmt::format("{} psn {}", wire::opcode_name(packet.opcode), packet.psn.value());
}

std::string text_of(const DroppedAnswer& answer) {
  if (answer.qpn == answer.due_qpn) {
    return fmt::format("{}, which was dropped as {}", text_of(answer.packet),
                       describe(answer.reason).id);
  }
  return fmt::format("{} to QP {:#x}, where QP {:#x} was due", text_of(answer.packet),
                     raw(answer.qpn), raw(answer.due_qpn));
}

// `field` is what made the requester go back, if anything did. Unless `length` is 0, a response
// came whose PSN was that far past the packet's.
std::string answers(const Incident& incident) {
  const Refusal& refusal = incident.refusal;
  std::string heard = refusal.field;
  const auto add = [&](const std::string& more) {
    heard += (heard.empty() ? "" : "; also ") + more;
  };
  if (refusal.length != 0 && incident.packet) {
    const Psn psn = incident.packet->psn;
    add(fmt::format("a response with PSN {}, while PSN {} was outstanding",
                    (psn + refusal.length).value(), psn.value()));
  }
  if (incident.dropped) add(text_of(*incident.dropped));
  return heard.empty() ? "nothing" : heard;
}

// The table's fix, unless the incident's values make that impossible or beside the point.
const char* fix_template(const Incident& incident) {
  const Refusal& refusal = incident.refusal;
  if (refusal.reason == Reason::unknown_qpn &&
      (refusal.actual <= raw(gsi_qpn) || refusal.actual == raw(multicast_qpn))) {
    return "send to another QP number, from 0x2 to 0xfffffe: 0 and 1 are for management, and "
           "0xffffff is for multicast.";
  }
  if (refusal.reason == Reason::pkey_mismatch &&
      (refusal.actual & ~uint64_t{wire::full_member}) == 0)
    return "send P_Key {detail:#06x}. No port takes {actual:#06x}, which names no partition.";
  if (const auto& dropped = incident.dropped) {
    return dropped->qpn != dropped->due_qpn
               ? "give the peer this QP's number, as the destination of its answers."
               : "correct the peer's answer: `uroce why` has an entry for it, with the values.";
  }
  return describe(refusal.reason).fix;
}

std::string fill(const char* format, const Incident& incident, const Surroundings& surroundings) {
  const Refusal& refusal = incident.refusal;
  const std::string origin = incident.cause ? in_words(*incident.cause, surroundings) : "";
  const std::string cause = incident.cause ? "What put it there: " + origin
                                           : "Its program put it there, or disconnected it.";
  std::string text = fmt::format(
      fmt::runtime(format), fmt::arg("expected", refusal.expected),
      fmt::arg("actual", refusal.actual), fmt::arg("detail", refusal.detail),
      fmt::arg("field", refusal.field), fmt::arg("length", refusal.length),
      fmt::arg("expected_mac", load<Mac>(&refusal.expected).text()),
      fmt::arg("actual_mac", load<Mac>(&refusal.actual).text()),
      fmt::arg("expected_state", name(static_cast<QpState>(refusal.expected))),
      fmt::arg("actual_state", name(static_cast<QpState>(refusal.actual))),
      fmt::arg("address", incident.address.text()), fmt::arg("addresses", surroundings.addresses),
      fmt::arg("qps", surroundings.qps),
      fmt::arg("regions", incident.owner == Owner{} ? surroundings.regions : ""),
      fmt::arg("cause", cause), fmt::arg("slip", incident.cause ? "The slip is " + origin : ""),
      fmt::arg("expected_value", value_of(refusal.field, refusal.expected)),
      fmt::arg("actual_value", value_of(refusal.field, refusal.actual)),
      fmt::arg("actual_as_full_member", refusal.actual | wire::full_member),
      fmt::arg("timeout", refusal.expected == 0 ? "under 1" : std::to_string(refusal.expected)),
      fmt::arg("outstanding", outstanding(refusal)), fmt::arg("answers", answers(incident)));
  while (text.ends_with(' ')) text.pop_back();
  return text;
}

std::string headline_of(const Incident& incident, const Surroundings& surroundings) {
  std::string line = surroundings.device.empty() ? "" : surroundings.device + "  ";
  if (incident.owner.pid != 0) line += fmt::format("pid {}  ", incident.owner.pid);
  if (incident.qpn) {
    const std::string name = surroundings.qp_name(*incident.qpn);
    line += fmt::format("qp {:#x}{}  ", raw(*incident.qpn), name.empty() ? "" : " (" + name + ")");
  }
  const bool has_peer = !incident.peer.is_unspecified();
  if (incident.packet) line += text_of(*incident.packet) + (has_peer ? " " : "  ");
  if (has_peer)
    line += fmt::format("{} {}  ", incident.outgoing ? "to" : "from", incident.peer.text());
  return fmt::format("{}->  {}{}", line, name(incident.answer),
                     incident.fatal ? ", QP now in ERR" : "");
}

}  // namespace

Explanation in_words(const Incident& incident, const Surroundings& surroundings) {
  const ReasonInfo& info = describe(incident.refusal.reason);
  return {headline_of(incident, surroundings), fill(info.message, incident, surroundings),
          fill(fix_template(incident), incident, surroundings)};
}

std::string in_words(const Cause& cause, const Surroundings& surroundings) {
  const ReasonInfo& info = describe(cause.refusal.reason);
  Surroundings plain = surroundings;
  plain.regions.clear();
  return fmt::format(
      "{}{}: {}", info.id, cause.packet ? ", on " + text_of(*cause.packet) : "",
      fill(info.message,
           {.refusal = cause.refusal, .packet = cause.packet, .dropped = cause.dropped}, plain));
}

}  // namespace uroce::explain
