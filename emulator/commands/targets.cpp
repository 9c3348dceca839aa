// `mr read`, `mr write` and `qp reset`.
#include <boost/algorithm/hex.hpp>

#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/commands/commands.hpp"
#include "emulator/commands/request.hpp"

namespace uroce::emulator {
namespace {

constexpr uint64_t largest_read = 1U << 20;

const StaticRegion& region_of(const Command& command) {
  command.require_trust();
  const std::string name = command.request.at("name");
  for (Device* device : command.devices()) {
    if (device->targets().regions().has(name)) return device->targets().regions().named(name);
  }
  throw std::runtime_error("no region is named \"" + name + "\"; `uroce status` lists them");
}

// A name means one QP, but a number may mean one on each device.
std::pair<Device*, Qpn> static_qp_of(const Command& command) {
  const std::string word = command.request.at("name");
  std::vector<std::pair<Device*, Qpn>> numbered;
  for (Device* device : command.devices()) {
    for (const QpConfig& qp : device->config().qps) {
      if (qp.name == word) return {device, qp.qpn};
      if (parse_number(word) == raw(qp.qpn)) numbered.emplace_back(device, qp.qpn);
    }
  }
  if (numbered.empty())
    throw std::runtime_error("no static QP is named \"" + word + "\"; `uroce status` lists them");
  if (numbered.size() > 1)
    throw UsageError("several devices have a static QP " + word + ": give its name, or --device");
  return numbered.front();
}

}  // namespace

void describe_region(const Command& command) {
  const StaticRegion& region = region_of(command);
  command.answer({{"addr", region.region.iova}, {"size", region.config.size}});
}

void read_region(const Command& command) {
  const uint64_t length = std::min(command.request.at("length").get<uint64_t>(), largest_read);
  std::string hex;
  boost::algorithm::hex_lower(region_of(command).read(command.request.at("offset"), length),
                              std::back_inserter(hex));
  command.answer(hex);
}

void write_region(const Command& command) {
  const std::vector<uint8_t> bytes = bytes_in(command.request);
  region_of(command).write(command.request.at("offset"), bytes);
  command.answer(bytes.size());
}

void reset_qp(const Command& command) {
  command.require_trust();
  const auto [device, qpn] = static_qp_of(command);
  device->targets().qps().reset(qpn, [answer = command.answer](const QpConfig& qp) {
    answer({{"name", qp.name},
            {"qpn", raw(qp.qpn)},
            {"state", "RTS"},
            {"expected_psn", qp.attributes.rq_psn.value()}});
  });
}

}  // namespace uroce::emulator
