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

struct Quantity {
  double count;  // Not below 0.
  std::string unit;
};

// Typeset text has a no-break space before a unit, and two characters for "micro".
std::optional<Quantity> split_quantity(std::string_view text) {
  const std::string all = trimmed(text);
  double count = 0;
  const auto [rest, error] = std::from_chars(all.data(), all.data() + all.size(), count);
  if (error != std::errc() || !(count >= 0)) return std::nullopt;
  std::string unit(rest, all.data() + all.size());
  for (const auto& [typeset, plain] : {std::pair<std::string_view, const char*>{"\u00a0", ""},
                                       {"\u202f", ""},
                                       {"\u00b5", "u"},
                                       {"\u03bc", "u"}}) {
    if (unit = trimmed(unit); unit.starts_with(typeset)) unit.replace(0, typeset.size(), plain);
  }
  return Quantity{count, unit};
}

// In the largest of `units` that it reaches, where each is 1000 times the one before.
std::string in_thousands(uint64_t value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  uint64_t scale = 1;
  for (; unit + 1 != units.end() && value / scale >= 1000; ++unit) scale *= 1000;
  std::string fraction = "." + std::to_string(scale + value % scale).substr(1);
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return std::to_string(value / scale) + fraction + *unit;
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
      {"ns", 1},     {"nsec", 1}, {"us", 1e3},  {"usec", 1e3}, {"ms", 1e6},
      {"msec", 1e6}, {"s", 1e9},  {"sec", 1e9}, {"min", 60e9}, {"h", 3600e9}};
  const auto written = split_quantity(text);
  const auto unit = written ? units.find(lowered(written->unit)) : units.end();
  if (unit == units.end()) return std::nullopt;
  const double nanoseconds = written->count * unit->second;
  if (nanoseconds > static_cast<double>(most.count())) return std::nullopt;
  return Duration(std::llround(nanoseconds));
}

std::string duration_text(Duration duration) {
  return in_thousands(static_cast<uint64_t>(duration.count()), {"ns", "us", "ms", "s"});
}

std::optional<WrittenRate> parse_rate(std::string_view text) {
  const auto written = split_quantity(text);
  if (!written || written->unit.empty()) return std::nullopt;
  std::string unit = lowered(written->unit);
  const size_t power = std::string_view("kmgt").find(unit[0]) + 1;  // 0 with no prefix.
  const bool is_binary = power != 0 && unit.substr(1).starts_with("ib");
  const size_t start = is_binary ? 2 : std::min<size_t>(power, 1);
  unit.erase(0, start);
  for (const std::string_view ending : {"/sec", "/s", "ps"}) {
    if (!unit.starts_with('b') || !unit.ends_with(ending)) continue;
    unit.resize(unit.size() - ending.size());
    break;
  }
  const bool is_in_bytes =
      unit == "byte" || unit == "bytes" || (unit == "b" && written->unit[start] == 'B');
  if (!is_in_bytes && !unit.empty() && unit != "b" && unit != "bit" && unit != "bits")
    return std::nullopt;
  const double bits = written->count * (is_in_bytes ? 8 : 1) *
                      std::pow(is_binary ? 1024.0 : 1000.0, static_cast<double>(power));
  if (bits >= 0x1p63) return std::nullopt;
  return WrittenRate{static_cast<uint64_t>(std::llround(bits)), is_in_bytes};
}

std::string rate_text(uint64_t bits) {
  return in_thousands(bits, {"b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"});
}

std::optional<double> parse_share(std::string_view text) {
  const auto written = split_quantity(text);
  if (!written || !(written->unit.empty() || written->unit == "%")) return std::nullopt;
  const double share = written->unit.empty() ? written->count : written->count / 100;
  return share <= 1 ? std::optional(share) : std::nullopt;
}

}  // namespace uroce
