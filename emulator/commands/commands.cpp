#include "emulator/commands/commands.hpp"

#include <boost/algorithm/hex.hpp>

#include "common/json.hpp"
#include "emulator/commands/request.hpp"
#include "emulator/device.hpp"

namespace uroce::emulator {
namespace {

constexpr uint64_t largest_read = 1U << 20;

void require_trust(const Command& command) {
  if (!command.caller.is_trusted())
    throw std::runtime_error("only the daemon's user and root may do this");
}

const StaticRegion& region_of(const Command& command) {
  require_trust(command);
  return command.device.regions().named(command.request.at("name"));
}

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
  require_trust(command);
  command.device.qps().reset(command.request.at("name"),
                             [answer = command.answer](const QpConfig& qp) {
                               answer({{"name", qp.name},
                                       {"qpn", raw(qp.qpn)},
                                       {"state", "RTS"},
                                       {"expected_psn", qp.attributes.rq_psn.value()}});
                             });
}

void yield(const Command& command) {
  command.answer(command.caller.is_trusted() && command.device.yield());
}

const std::map<std::string, void (*)(const Command&)> handlers{
    {"hello", [](const Command& command) { command.answer(UROCE_VERSION); }},
    {"status", report_status},
    {"stats", report_stats},
    {"why", report_why},
    {"mr describe", describe_region},
    {"mr read", read_region},
    {"mr write", write_region},
    {"qp reset", reset_qp},
    {"run", begin_run},
    {"fault add", add_faults},
    {"fault list", list_faults},
    {"fault clear", clear_faults},
    {"capture", begin_capture},
    {"netlink", begin_netlink},
    {"yield", yield},
};

class CommandSession : public Session {
 public:
  CommandSession(Device& device, const Credentials& caller) : device_(device), caller_(caller) {}

  void on_request(Message message, Respond respond) override {
    if (successor_) return successor_->on_request(std::move(message), std::move(respond));
    const auto send = [respond](const Json& reply) {
      const std::string text = json_text(reply);
      respond({0, {text.begin(), text.end()}});
    };
    try {
      const Json request = parse_request(message.bytes);
      const auto handler = handlers.find(request.at("command"));
      if (handler == handlers.end())
        throw std::runtime_error("the daemon is of a version that lacks this command");
      handler->second({device_, caller_, request, message.fds,
                       [send](const Json& result) {
                         send({{"result", result}});
                       },
                       successor_});
    } catch (const std::invalid_argument& error) {
      send({{"error", error.what()}, {"usage", true}});
    } catch (const std::exception& error) {
      send({{"error", error.what()}, {"usage", false}});
    }
  }

 private:
  Device& device_;
  Credentials caller_;
  std::unique_ptr<Session> successor_;
};

}  // namespace

std::unique_ptr<Session> command_session(Device& device, const Credentials& caller) {
  return std::make_unique<CommandSession>(device, caller);
}

}  // namespace uroce::emulator
