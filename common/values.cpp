#include "common/values.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

namespace uroce {
namespace {

std::optional<unsigned> shift_of_unit(const std::string& unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 0;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) {
    return std::nullopt;
  }
  return 10 * (static_cast<unsigned>(power) + 1);
}

}  // namespace

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1));
}

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
}

std::string excerpt(std::string_view text) {
  size_t length = 100;
  if (text.size() <= length) return std::string(text);
  while (length != 0 && (text[length] & 0xc0) == 0x80) --length;  // Not within a UTF-8 sequence.
  return std::string(text.substr(0, length)) + "...";
}

std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return result;
}

std::optional<uint64_t> parse_number(std::string_view text) {
  std::string digits = lowered(trimmed(text));
  std::erase(digits, '_');
  const bool hex = digits.starts_with("0x");
  const char* end = digits.data() + digits.size();
  uint64_t value = 0;
  const auto [stop, error] =
      std::from_chars(digits.data() + (hex ? 2 : 0), end, value, hex ? 16 : 10);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<uint64_t> parse_size(std::string_view text) {
  if (const auto plain = parse_number(text)) return plain;
  const std::string all = lowered(trimmed(text));
  const size_t split = std::min(all.find_first_not_of("0123456789."), all.size());
  const auto shift = shift_of_unit(trimmed(all.substr(split)));
  double count = 0;
  const auto [stop, error] = std::from_chars(all.data(), all.data() + split, count);
  if (!shift || error != std::errc() || stop != all.data() + split) return std::nullopt;
  const double bytes = std::ldexp(count, static_cast<int>(*shift));
  if (bytes != std::floor(bytes) || bytes >= 0x1p63) return std::nullopt;
  return static_cast<uint64_t>(bytes);
}

std::string size_text(uint64_t bytes) {
  constexpr std::array units{" B", " KiB", " MiB", " GiB", " TiB"};
  size_t unit = 0;
  for (; unit + 1 < units.size() && bytes != 0 && bytes % 1024 == 0; ++unit) bytes /= 1024;
  return std::to_string(bytes) + units[unit];
}

std::optional<Duration> parse_duration(std::string_view text, Duration most) {
  static const std::map<std::string, double> units{
      {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"h", 3600e9}};
  const std::string all = lowered(trimmed(text));
  double count = 0;
  const auto [rest, error] = std::from_chars(all.data(), all.data() + all.size(), count);
  const auto unit = units.find(trimmed(rest));
  if (error != std::errc() || unit == units.end()) return std::nullopt;
  const double nanoseconds = count * unit->second;
  if (!(nanoseconds >= 0 && nanoseconds <= static_cast<double>(most.count()))) return std::nullopt;
  return Duration(static_cast<int64_t>(nanoseconds));
}

}  // namespace uroce
