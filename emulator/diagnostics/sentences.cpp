#include "emulator/diagnostics/sentences.hpp"

#include <fmt/format.h>

#include "transport/wire/opcode.hpp"

namespace uroce::emulator {
namespace {

std::string fill(const char* format, const Incident& incident, const Surroundings& surroundings) {
  const Refusal& refusal = incident.refusal;
  const std::string cause = incident.cause
                                ? "What put it there: " + explain(*incident.cause, surroundings)
                                : "Its program put it there, or disconnected it.";
  std::string text =
      fmt::format(fmt::runtime(format), fmt::arg("expected", refusal.expected),
                  fmt::arg("actual", refusal.actual), fmt::arg("detail", refusal.detail),
                  fmt::arg("field", refusal.field), fmt::arg("length", refusal.length),
                  fmt::arg("expected_mac", load<Mac>(&refusal.expected).text()),
                  fmt::arg("actual_mac", load<Mac>(&refusal.actual).text()),
                  fmt::arg("expected_state", name(static_cast<QpState>(refusal.expected))),
                  fmt::arg("actual_state", name(static_cast<QpState>(refusal.actual))),
                  fmt::arg("address", incident.address.text()),
                  fmt::arg("addresses", surroundings.addresses), fmt::arg("qps", surroundings.qps),
                  fmt::arg("regions", incident.owner == Owner{} ? surroundings.regions : ""),
                  fmt::arg("cause", cause));
  while (text.ends_with(' ')) text.pop_back();
  return text;
}

std::string text_of(const PacketId& packet) {
  return fmt::format("{} psn {}", wire::opcode_name(packet.opcode), packet.psn.value());
}

std::string headline_of(const Incident& incident, const Surroundings& surroundings) {
  std::string line;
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

Explanation explain(const Incident& incident, const Surroundings& surroundings) {
  const ReasonInfo& info = describe(incident.refusal.reason);
  return {headline_of(incident, surroundings), fill(info.message, incident, surroundings),
          fill(info.fix, incident, surroundings)};
}

std::string explain(const Cause& cause, const Surroundings& surroundings) {
  const ReasonInfo& info = describe(cause.refusal.reason);
  Surroundings plain = surroundings;
  plain.regions.clear();
  return fmt::format("{}{}: {}", info.id, cause.packet ? ", on " + text_of(*cause.packet) : "",
                     fill(info.message, {cause.refusal}, plain));
}

}  // namespace uroce::emulator
