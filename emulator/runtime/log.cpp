#include "emulator/runtime/log.hpp"

#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace uroce::emulator::log {
namespace {

spdlog::logger& logger() {
  static const auto instance = [] {
    spdlog::cfg::load_env_levels();
    auto made = spdlog::stderr_color_mt("uroce");
    made->set_pattern("%H:%M:%S.%e %^%l%$ %v");
    return made;
  }();
  return *instance;
}

}  // namespace

void info(std::string_view line) { logger().log(spdlog::level::info, line); }
void warning(std::string_view line) { logger().log(spdlog::level::warn, line); }

}  // namespace uroce::emulator::log
