// A program's connection for one verbs context, from the request that opens it to its close.
#pragma once

#include "emulator/clients/clients.hpp"
#include "emulator/server/server.hpp"

namespace uroce::emulator {

// Who sent an open_context or open_channel request. Throws if it is not one of this version.
std::pair<Owner, protocol::Open> read_open_request(const Message& request, const Credentials& peer);

struct ContextOpening {
  // Those of the device that the request names, or null if its program has no such device.
  std::function<Clients*(const protocol::Open&)> clients_of;
  // For what goes wrong before the device is known.
  std::function<void(const Incident&)> report;
  const DaemonConfig& config;
};

std::unique_ptr<Session> context_session(ContextOpening opening, const Credentials& peer);

}  // namespace uroce::emulator
