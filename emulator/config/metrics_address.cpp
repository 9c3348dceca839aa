#include "emulator/config/metrics_address.hpp"

#include "common/values.hpp"

namespace uroce::emulator {

std::optional<MetricsAddress> MetricsAddress::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return std::nullopt;
  }
  const auto ip = Ip::parse(host == "localhost" ? "127.0.0.1" : host);
  const auto port = parse_number(text.substr(colon + 1));
  if (!ip || !port || *port == 0 || *port > UINT16_MAX) return std::nullopt;
  return MetricsAddress{*ip, static_cast<uint16_t>(*port)};
}

std::string MetricsAddress::text() const {
  return (ip.is_v4() ? ip.text() : "[" + ip.text() + "]") + ":" + std::to_string(port);
}

}  // namespace uroce::emulator
