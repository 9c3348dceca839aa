#include "conform/cases.hpp"

#include <fmt/format.h>

namespace uroce::conform {
namespace {

// What most likely lies behind this answer to a first request.
std::string advice_for(const Request& request, const Answer& answer) {
  if (answer.is_nak(wire::syndrome::sequence_error))
    return fmt::format(". It expects PSN {}", answer.psn.value());
  if (answer.is_ack() && answer.psn != request.psn)
    return ". Either its ACK has the wrong PSN, or an earlier run has used this one";
  if (answer.is_nak(wire::syndrome::access_error)) return ". Check the address and the rkey";
  return "";
}

// A device may lose a first packet, while it looks for the tester's MAC address.
Task<> answer_a_plain_request(Probe& p) {
  constexpr unsigned tries = 3;
  co_await p.renew();
  const Request request = p.plain();
  const bool is_read = request.opcode == wire::op::read_request;
  const bool is_atomic = request.info().carries(wire::has::atomic_eth);
  const uint8_t opcode = is_read     ? wire::op::read_only
                         : is_atomic ? wire::op::atomic_acknowledge
                                     : wire::op::acknowledge;
  const Rule rule = is_read     ? Rule::read_answered
                    : is_atomic ? Rule::atomic_answered
                                : Rule::acknowledged;
  const std::string due =
      fmt::format("{} psn {}", opcode == wire::op::acknowledge ? "ACK" : wire::opcode_name(opcode),
                  request.psn.value());
  std::optional<Answer> answer;
  for (unsigned tried = 1; !answer; ++tried) {
    p.transmit(request);
    try {
      answer = co_await p.expect(request.psn, due);
    } catch (const Failure&) {
      if (tried == tries) throw;
    }
  }
  if (answer->is_rnr() && answer->psn == request.psn) co_return p.take_back(request.psn);
  if (answer->opcode != opcode || !answer->is_positive() || answer->psn != request.psn)
    throw Failure{rule, due + advice_for(request, *answer)};
}

}  // namespace

std::vector<std::string> Case::groups() const {
  std::vector<std::string> names{name.substr(0, name.find('.'))};
  if ((traits & trait::fatal) != 0) names.emplace_back("fatal");
  if ((traits & trait::malformed) != 0) names.emplace_back("malformed");
  return names;
}

bool Case::is_named_in(const std::vector<std::string>& names) const {
  const std::vector<std::string> own = groups();
  return std::ranges::count(names, name) != 0 ||
         std::ranges::find_first_of(names, own) != names.end();
}

// The wrap comes first, while a QP that starts just before it has not passed it. The cases that use
// up receives or end the QP come last.
Cases all_cases() {
  Cases cases;
  cases.add("reach.first_request", Rule::reachable, 0, 0, answer_a_plain_request);
  add_wrap_cases(cases);
  add_operation_cases(cases);
  add_ack_cases(cases);
  add_retry_cases(cases);
  add_frame_cases(cases);
  add_resource_cases(cases);
  add_refusal_cases(cases);
  return cases;
}

}  // namespace uroce::conform
