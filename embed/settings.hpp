// Words such as "qpn=0x11 mtu=4096", as the C API takes them.
#pragma once

#include <fmt/format.h>

#include "common/address.hpp"
#include "common/fields.hpp"

namespace uroce::embed {

// For a caller's mistake, which leaves the NIC as it was.
template <class... Values>
[[noreturn]] void reject(fmt::format_string<Values...> format, Values&&... values) {
  throw std::invalid_argument(fmt::format(format, std::forward<Values>(values)...));
}

class Settings : public Fields {
 public:
  Settings(const char* text, const Words& keys);

  // These need the key to be there.
  uint64_t size(const std::string& key, uint64_t most) const;
  Ip ip(const std::string& key) const;
  Mac mac(const std::string& key) const;

  template <class T>
  T number_or(const std::string& key, uint64_t least, uint64_t most, T fallback) const {
    return has(key) ? static_cast<T>(number(key, least, most)) : fallback;
  }
  uint64_t size_or(const std::string& key, uint64_t most, uint64_t fallback) const {
    return has(key) ? size(key, most) : fallback;
  }
  Duration duration_or(const std::string& key, Duration fallback) const {
    return has(key) ? duration(key) : fallback;
  }
  // Its parts between commas.
  std::optional<Words> list(const std::string& key) const;

  [[noreturn]] static void fail(const std::string& key, const std::string& sentence) {
    throw BadField(key, sentence);
  }
};

}  // namespace uroce::embed
