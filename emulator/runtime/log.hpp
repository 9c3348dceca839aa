// The daemon's log, on standard error. SPDLOG_LEVEL sets how much of it there is.
#pragma once

#include <string_view>

namespace uroce::emulator::log {

void info(std::string_view line);
void warning(std::string_view line);

}  // namespace uroce::emulator::log
