// The "capture" command, which turns its connection into a capture.
#include "emulator/capture/capture.hpp"
#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/commands/commands.hpp"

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

CaptureFilter::Qp qp_of(const std::string& word, const DeviceConfigs& devices) {
  if (const auto [device, qp] = find_static_qp(word, devices); qp != nullptr)
    return {qp->qpn, device->number};
  const auto number = parse_number(word);
  if (!number || *number > mask24)
    throw UsageError("--qp", "\"" + word + "\" is neither a QP number nor a static QP's name");
  return {Qpn{static_cast<uint32_t>(*number)}};
}

CaptureFilter filter_of(const Command& command) {
  CaptureFilter filter{.device = command.named_device(), .run = command.request.value("run", 0U)};
  if (!command.caller.is_trusted()) filter.uid = command.caller.uid;
  for (const std::string& word : list_in(command.request, "qp"))
    filter.qps.push_back(qp_of(word, command.daemon.devices().configs()));
  for (const std::string& word : list_in(command.request, "peer")) {
    const auto ip = Ip::parse(word);
    if (!ip || ip->is_unspecified())
      throw UsageError("--peer", "\"" + word + "\" is not a host's IP address");
    filter.peers.push_back(*ip);
  }
  return filter;
}

}  // namespace

// The file's header names the first device, and the daemon adds each other before its first frame.
void begin_capture(const Command& command) {
  const std::vector<Device*> devices = command.devices();
  const Capture::Options options{filter_of(command), devices.front()->number(),
                                 command.request.value("snap_length", whole_frames),
                                 command.request.value("count", UINT64_MAX)};
  Json result{{"device", devices.front()->name()},
              {"port", devices.front()->host().interface().name()}};
  for (const Device* device : devices) result["devices"].push_back(device->name());
  command.successor =
      std::make_unique<Capture>(command.daemon, command.captures, command.caller, options,
                                [answer = command.answer, result] { answer(result); });
}

}  // namespace uroce::emulator
