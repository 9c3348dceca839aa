#include "common/address.hpp"

#include <arpa/inet.h>

#include <charconv>
#include <cstdio>

namespace uroce {
namespace {

std::optional<unsigned> whole_number(std::string_view text, int base) {
  unsigned value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace

std::optional<Mac> Mac::parse(std::string_view text) {
  Mac mac;
  for (size_t i = 0; i < mac.bytes.size(); ++i) {
    const size_t end = i + 1 == mac.bytes.size() ? text.size() : text.find_first_of(":-");
    const auto octet = end <= 2 ? whole_number(text.substr(0, end), 16) : std::nullopt;
    if (!octet) return std::nullopt;
    mac.bytes[i] = static_cast<uint8_t>(*octet);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return mac;
}

std::array<uint8_t, 8> Mac::eui64() const {
  const auto first = static_cast<uint8_t>(bytes[0] ^ 2);
  return {first, bytes[1], bytes[2], 0xff, 0xfe, bytes[3], bytes[4], bytes[5]};
}

std::string Mac::text() const {
  std::array<char, 18> text{};
  std::snprintf(text.data(), text.size(), "%02x:%02x:%02x:%02x:%02x:%02x", bytes[0], bytes[1],
                bytes[2], bytes[3], bytes[4], bytes[5]);
  return text.data();
}

std::optional<Ip> Ip::parse(std::string_view text) {
  const std::string terminated(text);
  if (terminated.find('\0') != std::string::npos) return std::nullopt;
  std::array<uint8_t, 16> bytes{};
  if (inet_pton(AF_INET, terminated.c_str(), bytes.data()) == 1) return from_v4(bytes.data());
  if (inet_pton(AF_INET6, terminated.c_str(), bytes.data()) == 1) return Ip{bytes};
  return std::nullopt;
}

Ip Ip::link_local(const Mac& mac) {
  Ip ip{{0xfe, 0x80}};
  store(&ip.bytes[8], mac.eui64());
  return ip;
}

bool Ip::is_loopback() const {
  return is_v4() ? bytes[12] == 127 : high() == 0 && load_be64(&bytes[8]) == 1;
}

Mac Ip::multicast_mac() const {
  if (is_v4()) return {{1, 0, 0x5e, static_cast<uint8_t>(bytes[13] & 0x7f), bytes[14], bytes[15]}};
  return {{0x33, 0x33, bytes[12], bytes[13], bytes[14], bytes[15]}};
}

std::string Ip::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, is_v4() ? v4() : bytes.data(), text.data(), text.size());
  return text.data();
}

std::optional<Cidr> Cidr::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const auto ip = Ip::parse(text.substr(0, slash));
  if (!ip) return std::nullopt;
  if (slash == std::string_view::npos) return Cidr{*ip, ip->is_v4() ? 24U : 64U};
  const auto prefix = whole_number(text.substr(slash + 1), 10);
  if (!prefix || *prefix > (ip->is_v4() ? 32U : 128U)) return std::nullopt;
  return Cidr{*ip, *prefix};
}

bool Cidr::contains(const Ip& other) const {
  if (ip.is_v4() != other.is_v4()) return false;
  const unsigned bits = ip.is_v4() ? prefix + 96 : prefix;
  const unsigned whole = bits / 8;
  if (std::memcmp(ip.bytes.data(), other.bytes.data(), whole) != 0) return false;
  return bits % 8 == 0 || (ip.bytes[whole] ^ other.bytes[whole]) >> (8 - bits % 8) == 0;
}

std::string Cidr::text() const { return ip.text() + "/" + std::to_string(prefix); }

}  // namespace uroce
