// `uroce conform`: its flags as they were written, and the command.
#pragma once

#include "cli/actions.hpp"

namespace uroce::cli {

struct ConformFlags {
  using Text = std::optional<std::string>;

  std::string iface;
  std::string ip;
  std::string peer;
  Text peer_mac;
  Text cm_port;
  Text qpn;
  Text peer_qpn;
  Text psn;
  Text reset;
  std::string address;
  std::string rkey;
  std::string length;
  Text supports;
  Text mtu;
  Text depth;
  Text receives;
  Text receive_size;
  Text wrap_reach;
  std::vector<std::string> only;
  std::vector<std::string> skip;
  Text timeout;
  Text quiet;
  Text pkey;
  Text seed;
  Text junit;
  Text capture;
};

// Returns the exit status.
int run_conformance(const CommonFlags& common, const ConformFlags& flags);
// Prints the rules, each with its cases.
void list_conformance(bool json);

}  // namespace uroce::cli
