// The device's counters in Prometheus's text format. docs/observing.md lists the names.
#pragma once

#include <functional>
#include <string>

namespace uroce::emulator {

class Device;

void make_metrics_page(Device& device, const std::function<void(const std::string&)>& done);

}  // namespace uroce::emulator
