// The daemon's side of the CLI: each request is a JSON object with a "command".
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "emulator/server/server.hpp"

namespace uroce::emulator {

class Device;

// One command being answered.
struct Command {
  using Json = nlohmann::ordered_json;

  Device& device;
  Credentials caller;
  const Json& request;   // Lasts only for the call.
  std::vector<Fd>& fds;  // Those that came with it.
  std::function<void(const Json&)> answer;
  std::unique_ptr<Session>& successor;  // If it is set, it takes the connection's later requests.
};

// A user whom a shared daemon admits sees their own objects and the device's, and no others.
inline bool may_see(const Credentials& caller, const Owner& owner) {
  return caller.is_trusted() || owner.uid == caller.uid || owner.uid == Owner::device_uid;
}

// In reports.cpp.
void report_status(const Command& command);
void report_stats(const Command& command);
void report_why(const Command& command);

// In fault_commands.cpp.
void add_faults(const Command& command);
void list_faults(const Command& command);
void clear_faults(const Command& command);
void begin_run(const Command& command);

// In capture/command.cpp.
void begin_capture(const Command& command);

// In nldev/session.cpp.
void begin_netlink(const Command& command);

std::unique_ptr<Session> command_session(Device& device, const Credentials& caller);

}  // namespace uroce::emulator
