// The TCP address on which metrics are served.
#pragma once

#include "common/address.hpp"

namespace uroce::emulator {

struct MetricsAddress {
  static constexpr const char* form = "an address and a port, such as 127.0.0.1:9479 or [::1]:9479";

  Ip ip;
  uint16_t port = 0;

  // The address must be given, so that none is exposed by an omission.
  static std::optional<MetricsAddress> parse(std::string_view text);
  std::string text() const;
};

}  // namespace uroce::emulator
