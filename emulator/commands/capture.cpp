// The "capture" command, which turns its connection into a capture.
#include "emulator/capture/capture.hpp"
#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/device.hpp"

namespace uroce::emulator {
namespace {

// An lcore looks through them for every frame.
constexpr size_t longest_list = 64;

std::vector<std::string> list_in(const Json& request, const std::string& key) {
  auto list = request.value(key, std::vector<std::string>{});
  if (list.size() > longest_list)
    throw UsageError("--" + key, "the limit is " + std::to_string(longest_list) + " of them");
  return list;
}

Qpn qpn_of(const std::string& word, const std::vector<QpConfig>& qps) {
  const auto named = std::ranges::find(qps, word, &QpConfig::name);
  if (named != qps.end()) return named->qpn;
  const auto number = parse_number(word);
  if (!number || *number > mask24)
    throw UsageError("--qp", "\"" + word + "\" is neither a QP number nor a static QP's name");
  return Qpn{static_cast<uint32_t>(*number)};
}

CaptureFilter filter_of(const Command& command) {
  CaptureFilter filter{.run = command.request.value("run", 0U)};
  if (!command.caller.is_trusted()) filter.uid = command.caller.uid;
  for (const std::string& word : list_in(command.request, "qp"))
    filter.qps.push_back(qpn_of(word, command.device.config().qps));
  for (const std::string& word : list_in(command.request, "peer")) {
    const auto ip = Ip::parse(word);
    if (!ip || ip->is_unspecified())
      throw UsageError("--peer", "\"" + word + "\" is not a host's IP address");
    filter.peers.push_back(*ip);
  }
  return filter;
}

}  // namespace

void begin_capture(const Command& command) {
  Device& device = command.device;
  const Capture::Options options{filter_of(command),
                                 command.request.value("snap_length", whole_frames),
                                 command.request.value("count", UINT64_MAX)};
  const Json result{{"device", device.config().port.device}, {"port", device.interface().name()}};
  command.successor = std::make_unique<Capture>(
      device, command.caller, options, [answer = command.answer, result] { answer(result); });
}

}  // namespace uroce::emulator
