// What `post` and `recv` share. Each request is answered within a second, if only with nothing, so
// a client that has gone is soon noticed.
#pragma once

#include <fmt/format.h>

#include "emulator/commands/report_fields.hpp"
#include "emulator/commands/request.hpp"

namespace uroce::emulator {

constexpr Duration longest_wait = std::chrono::seconds(1);

inline std::string in_error(const StaticQp& qp, const Cause& cause, Device& device) {
  return fmt::format("\"{0}\" is in ERR, after {1} `uroce qp reset {0}` revives it",
                     qp.config().name, explain::in_words(cause, device.surroundings()));
}

// Like Bell::wait(), but an exception becomes the command's answer.
inline void wait_on(Device& device, const Command& command, Duration patience,
                    Bell::Attempt attempt) {
  device.targets().qps().bell().wait(
      patience, [attempt = std::move(attempt), refuse = command.refuse](bool is_last) {
        try {
          return attempt(is_last);
        } catch (const std::exception& error) {
          refuse(error);
          return true;
        }
      });
}

}  // namespace uroce::emulator
