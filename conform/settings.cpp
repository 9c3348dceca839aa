#include "conform/settings.hpp"

#include <fmt/format.h>

#include "common/values.hpp"
#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

struct OperationWord {
  std::string_view word;
  unsigned operations;
};
constexpr auto operation_words = std::to_array<OperationWord>({
    {"write", can::write},
    {"read", can::read},
    {"send", can::send},
    {"fetch-add", can::fetch_add},
    {"compare-swap", can::compare_swap},
    {"imm", can::immediate},
    {"atomic", can::fetch_add | can::compare_swap},
});

void demand(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

void check_names(const std::vector<std::string>& names) {
  if (names.empty()) return;
  const Cases cases = all_cases();
  for (const std::string& name : names) {
    demand(std::ranges::any_of(cases, [&](const Case& one) { return one.is_named_in({name}); }),
           fmt::format("no case or group is named \"{}\"", excerpt(name)));
  }
}

}  // namespace

unsigned parse_operations(std::string_view list) {
  unsigned operations = 0;
  for (size_t at = 0; at <= list.size();) {
    const size_t end = std::min(list.find(',', at), list.size());
    const std::string word = lowered(trimmed(list.substr(at, end - at)));
    const auto* const found = std::ranges::find(operation_words, word, &OperationWord::word);
    demand(found != operation_words.end(),
           fmt::format("\"{}\" is no operation. They are write, read, send, fetch-add, "
                       "compare-swap, atomic for both, and imm",
                       excerpt(word)));
    operations |= found->operations;
    at = end + 1;
  }
  return operations;
}

std::string operations_text(unsigned operations) {
  std::string text;
  for (const auto& [word, bits] : operation_words) {
    if (std::has_single_bit(bits) && (operations & bits) != 0)
      text.append(text.empty() ? "" : ",").append(word);
  }
  return text;
}

void check(const Settings& s) {
  const auto is_host = [](const Ip& ip) { return !ip.is_unspecified() && !ip.is_multicast(); };
  const auto is_qpn = [](Qpn qpn) { return raw(qpn) >= 2 && raw(qpn) < mask24; };
  demand(is_host(s.ip) && is_host(s.peer), "the tester and the peer each need a unicast address");
  demand(s.ip.is_v4() == s.peer.is_v4() && s.gateway.value_or(s.ip).is_v4() == s.ip.is_v4(),
         "the addresses must be all IPv4 or all IPv6");
  demand(s.ip != s.peer, "the tester needs another address than the peer's");
  demand(!s.mac.is_group(), "the tester's MAC address must be a unicast one");
  demand(s.vlan.value_or(0) <= 4094, "a VLAN id is at most 4094");
  demand(s.cm_port.value_or(1) != 0, "the CM port must not be 0");
  demand(s.cm_port || (is_qpn(s.qpn) && raw(s.peer_qpn) < mask24),
         "the tester's QPN must be from 2 to 0xfffffe, and the peer's at most that");
  demand(s.length >= 64, fmt::format("the region needs 64 bytes at least, not {}", s.length));
  demand(s.length <= UINT64_MAX - s.address, "the region runs past the end of the addresses");
  demand((s.supports & can::all & ~can::immediate) != 0, "the peer must support some operation");
  demand(std::has_single_bit(s.mtu) && s.mtu >= 256 && s.mtu <= 4096,
         fmt::format("the MTU must be 256, 512, 1024, 2048 or 4096, not {}", s.mtu));
  demand(s.depth.value_or(1) >= 1 && s.depth.value_or(1) <= 255, "the depth must be from 1 to 255");
  demand(s.receive_bytes.value_or(8) >= 8, "the receives need 8 bytes at least");
  demand(s.receives.value_or(0) <= most_receives,
         fmt::format("the number of receives must be at most {}", most_receives));
  demand(s.timeout > Duration() && s.quiet > Duration(), "the waits must be longer than 0");
  demand(std::max(s.timeout, s.quiet) <= std::chrono::hours(24), "a wait must be at most a day");
  check_names(s.only);
  check_names(s.skip);
}

}  // namespace uroce::conform
