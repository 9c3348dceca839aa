// The daemon's side of the CLI: each request is a JSON object with a "command".
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "emulator/capture/capture.hpp"

namespace uroce::emulator {

struct Posted;

// What a connection keeps from one command to the next.
struct Conversation {
  std::vector<uint8_t> staged;  // For its next post.
  std::shared_ptr<Posted> posted;
  std::shared_ptr<StaticQp> read_qp;  // The one whose messages it reads,
  uint64_t reader = 0;                // and its number among that QP's readers.
};

// One command being answered.
struct Command {
  using Json = nlohmann::ordered_json;

  // The device that the request names, if it does. Throws if there is no such device.
  std::optional<unsigned> named_device() const;
  // That device, or else all, those that were removed too.
  std::vector<Device*> devices() const;
  // That of the run which the caller is in.
  verbs::View view() const;
  // Throws unless the caller is the daemon's user or root.
  void require_trust() const;
  // The answer waits until every lcore has the changes so far.
  void answer_in_force(const Json& result) const;

  Daemon& daemon;
  Captures& captures;
  Credentials caller;
  const Json& request;   // Lasts only for the call.
  std::vector<Fd>& fds;  // Those that came with it.
  std::function<void(const Json&)> answer;
  std::unique_ptr<Session>& successor;  // If it is set, it takes the connection's later requests.
  Conversation& conversation;
  // For a failure after the call, in place of the answer.
  std::function<void(const std::exception&)> refuse;
};

std::unique_ptr<Session> command_session(Daemon& daemon, Captures& captures,
                                         const Credentials& caller);

// In status.cpp and reports.cpp.
void report_status(const Command& command);
void report_stats(const Command& command);
void report_why(const Command& command);
Command::Json entry_json(const Journal::Entry& entry, const Devices& devices);

// In targets.cpp.
void describe_region(const Command& command);
void read_region(const Command& command);
void write_region(const Command& command);
void add_region(const Command& command);
void remove_region(const Command& command);
void add_qp(const Command& command);
void set_qp(const Command& command);
void reset_qp(const Command& command);
void remove_qp(const Command& command);
// The one that the request names. It requires trust.
std::pair<Device*, std::shared_ptr<StaticQp>> static_qp_of(const Command& command);

// In traffic.cpp.
void stage_post(const Command& command);
void begin_post(const Command& command);
void await_post(const Command& command);
void receive_messages(const Command& command);

// In faults.cpp.
std::vector<nic::FaultSpec> faults_of(const Command& command);
Command::Json faults_json(const nic::FaultRules& rules);
void add_faults(const Command& command);
void list_faults(const Command& command);
void clear_faults(const Command& command);

// In devices.cpp.
void add_device(const Command& command);
void remove_device(const Command& command);
void take_device_down(const Command& command);
void bring_device_up(const Command& command);
// The present device of that name. It brings back one that was removed, or makes a new one.
Device& provide_device(Devices& devices, const std::string& name);

// In run.cpp.
void begin_run(const Command& command);
// In capture.cpp.
void begin_capture(const Command& command);

}  // namespace uroce::emulator
