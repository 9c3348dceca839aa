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
// A time with its unit, from 0 to `most`: 500us, 10 ms, 1.5s, 10min, 2h.
std::optional<Duration> parse_duration(std::string_view text, Duration most);

}  // namespace uroce
