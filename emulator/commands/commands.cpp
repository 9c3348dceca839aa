#include "emulator/commands/commands.hpp"

#include "common/json.hpp"
#include "emulator/commands/request.hpp"
#include "emulator/nldev/session.hpp"

namespace uroce::emulator {
namespace {

void begin_netlink(const Command& command) {
  command.successor =
      nldev::session(command.daemon, command.caller, command.request.value("view", uint64_t{0}));
  command.answer(true);
}

void yield(const Command& command) {
  command.answer(command.caller.is_trusted() && command.daemon.yield());
}

const std::map<std::string, void (*)(const Command&)> handlers{
    {"hello", [](const Command& command) { command.answer(UROCE_VERSION); }},
    {"status", report_status},
    {"stats", report_stats},
    {"why", report_why},
    {"mr describe", describe_region},
    {"mr read", read_region},
    {"mr write", write_region},
    {"mr add", add_region},
    {"mr remove", remove_region},
    {"qp add", add_qp},
    {"qp set", set_qp},
    {"qp reset", reset_qp},
    {"qp remove", remove_qp},
    {"post data", stage_post},
    {"post", begin_post},
    {"post more", await_post},
    {"recv", receive_messages},
    {"run", begin_run},
    {"fault add", add_faults},
    {"fault list", list_faults},
    {"fault clear", clear_faults},
    {"device add", add_device},
    {"device remove", remove_device},
    {"device down", take_device_down},
    {"device up", bring_device_up},
    {"capture", begin_capture},
    {"netlink", begin_netlink},
    {"yield", yield},
};

class CommandSession : public Session {
 public:
  CommandSession(Daemon& daemon, Captures& captures, const Credentials& caller)
      : daemon_(daemon), captures_(captures), caller_(caller) {}

  void on_request(Message message, Respond respond) override {
    if (successor_) return successor_->on_request(std::move(message), std::move(respond));
    const auto send = [respond](const Json& reply) {
      const std::string text = json_text(reply);
      respond({0, {text.begin(), text.end()}});
    };
    const auto refuse = [send](const std::exception& error) {
      const bool is_usage = dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
      send({{"error", error.what()}, {"usage", is_usage}});
    };
    try {
      const Json request = parse_request(message.bytes);
      const auto handler = handlers.find(request.at("command"));
      if (handler == handlers.end())
        throw std::runtime_error("the daemon is of a version that lacks this command");
      handler->second({daemon_, captures_, caller_, request, message.fds,
                       [send](const Json& result) {
                         send({{"result", result}});
                       },
                       successor_, conversation_, refuse});
    } catch (const std::exception& error) {
      refuse(error);
    }
  }

 private:
  Daemon& daemon_;
  Captures& captures_;
  Credentials caller_;
  std::unique_ptr<Session> successor_;
  Conversation conversation_;
};

}  // namespace

std::optional<unsigned> Command::named_device() const {
  if (!request.contains("device")) return std::nullopt;
  return daemon.devices().named(request["device"]).number();
}

std::vector<Device*> Command::devices() const {
  const auto number = named_device();
  return number ? std::vector{daemon.devices().find(*number)} : daemon.devices().all();
}

verbs::View Command::view() const { return daemon.tree().view_at(request.value("within", "")); }

void Command::require_trust() const {
  if (!caller.is_trusted()) throw std::runtime_error("only the daemon's user and root may do this");
}

void Command::answer_in_force(const Json& result) const {
  daemon.lcores().when_caught_up([send = answer, result] { send(result); });
}

std::unique_ptr<Session> command_session(Daemon& daemon, Captures& captures,
                                         const Credentials& caller) {
  return std::make_unique<CommandSession>(daemon, captures, caller);
}

}  // namespace uroce::emulator
