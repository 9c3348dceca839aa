// The links of a run that is about to begin: from its flags, the run around it and the daemon's.
#pragma once

#include "emulator/commands/commands.hpp"

namespace uroce::emulator {

class RunLink {
 public:
  // Throws if the flags are malformed, could shape nothing in `view`, or conflict with those of a
  // live run. It changes nothing.
  RunLink(const Command& command, const verbs::View& view, const Runs::Terms& terms);

  // Nothing if the daemon's own links are what the run wants.
  const std::optional<nic::LinkSettings>& settings() const { return settings_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Call it once the run has begun.
  void apply() const;

 private:
  void check_reach(const verbs::View& view, const char* flag);
  void check_others(const Credentials& caller, const Runs::Terms* shell);

  Daemon& daemon_;
  std::optional<nic::LinkSettings> settings_;
  std::vector<uint32_t> superseded_;
  std::vector<std::string> warnings_;
};

}  // namespace uroce::emulator
