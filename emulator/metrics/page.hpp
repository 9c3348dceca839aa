// The daemon's counters in Prometheus's text format. docs/observing.md lists the names.
#pragma once

#include <functional>
#include <string>

namespace uroce::emulator {

class Daemon;

void make_metrics_page(Daemon& daemon, const std::function<void(const std::string&)>& done);

}  // namespace uroce::emulator
