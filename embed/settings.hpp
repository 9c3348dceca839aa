// Words such as "qpn=0x11 mtu=4096", as the C API takes them.
#pragma once

#include <fmt/format.h>

#include <map>
#include <stdexcept>

#include "common/address.hpp"
#include "common/values.hpp"

namespace uroce::embed {

// For a caller's mistake, which leaves the NIC as it was.
template <class... Values>
[[noreturn]] void reject(fmt::format_string<Values...> format, Values&&... values) {
  throw std::invalid_argument(fmt::format(format, std::forward<Values>(values)...));
}

// Each method throws std::invalid_argument, with a sentence that names the key.
class Settings {
 public:
  using Words = std::vector<std::string>;

  Settings(const char* text, const Words& keys);

  const std::map<std::string, std::string>& all() const { return values_; }
  bool has(const std::string& key) const { return values_.contains(key); }
  // These need the key to be there.
  const std::string& text(const std::string& key) const;
  uint64_t number(const std::string& key, uint64_t least, uint64_t most) const;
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
  Duration duration_or(const std::string& key, Duration fallback) const;
  // The index of its value. The first is the default.
  size_t choice(const std::string& key, const Words& values) const;
  // Its parts between commas.
  std::optional<Words> list(const std::string& key) const;

  [[noreturn]] void must_be(const std::string& key, const std::string& due) const;
  [[noreturn]] static void fail(const std::string& /*key*/, const std::string& sentence) {
    reject("{}", sentence);
  }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace uroce::embed
