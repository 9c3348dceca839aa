// Guesses which key of the config an unknown one stands for.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace uroce::emulator {

// The one of `keys` that `written` is a slip for, or another name for, if any.
std::optional<std::string> meant_key(std::string_view written,
                                     const std::vector<std::string>& keys);

}  // namespace uroce::emulator
