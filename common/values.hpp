// Numbers, sizes and words, as people write them in a config or on a command line.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/ids.hpp"

namespace uroce {

std::string trimmed(std::string_view text);
std::string lowered(std::string_view text);
std::string joined(const std::vector<std::string>& words);
// As much of the text as a message should repeat.
std::string excerpt(std::string_view text);

// Decimal, or hexadecimal after 0x. Underscores may group digits.
std::optional<uint64_t> parse_number(std::string_view text);
// A number of bytes, or one with a unit: 4K, 1 MiB, 1.5GB. Every unit is a power of 1024.
std::optional<uint64_t> parse_size(std::string_view text);
// Such as "1 MiB" or "1000 B".
std::string size_text(uint64_t bytes);
// A time with its unit, from 0 to `most`: 500ns, 5µs, 500us, 10 ms, 1.5s, 10min, 2h.
std::optional<Duration> parse_duration(std::string_view text, Duration most);
// Such as "5us" or "1.5ms".
std::string duration_text(Duration duration);

struct WrittenRate {
  uint64_t bits;     // A second.
  bool is_in_bytes;  // It was written as 125MB/s, say.
};
// A rate with its unit: 1Gb/s, 1Gbps, 2.5 Gbit/s, 100M. The prefixes are powers of 1000.
std::optional<WrittenRate> parse_rate(std::string_view text);
// Such as "2.5Gb/s".
std::string rate_text(uint64_t bits);
// From 0 to 1, or a percentage.
std::optional<double> parse_share(std::string_view text);

}  // namespace uroce
