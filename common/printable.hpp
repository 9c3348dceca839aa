// Makes names and command lines, which may hold any bytes, safe to print on a terminal.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

namespace uroce {

// Control characters, those of UTF-8 included, and bytes that are not UTF-8 become '?'.
inline std::string printable(const std::string& name) {
  std::string text;
  for (size_t i = 0; i < name.size();) {
    const auto lead = static_cast<uint8_t>(name[i]);
    const size_t length = lead < 0x80 ? 1 : std::countl_one(lead);
    const std::string letter = name.substr(i, length);
    const bool is_text = lead < 0x80
                             ? lead >= ' ' && lead != 0x7f
                             : lead >= 0xc2 && lead <= 0xf4 && letter.size() == length &&
                                   std::all_of(letter.begin() + 1, letter.end(),
                                               [](char next) { return (next & 0xc0) == 0x80; }) &&
                                   (lead != 0xc2 || static_cast<uint8_t>(letter[1]) >= 0xa0);
    text += is_text ? letter : "?";
    i += is_text ? length : 1;
  }
  return text;
}

}  // namespace uroce
