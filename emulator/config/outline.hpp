// What can be told of a TOML text without parsing it, from its brackets, dots and quotes.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace uroce::emulator {

struct Excess {
  size_t line;
  std::string cause;
};

// The first place where the text nests too deeply or has too many tables. toml++ recurses for each
// part of a key, and takes time by the square of the number of tables, so it must not see those.
std::optional<Excess> find_excess(std::string_view text);

// The values on a line that are in no quotes and touch none.
std::vector<std::string> bare_values(std::string_view text, size_t line);

}  // namespace uroce::emulator
