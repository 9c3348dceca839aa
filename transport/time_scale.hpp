// A device's time, which may run slower than its host's. The transport and the agent see no other,
// so each of their timers stretches with it. Links, faults and captures keep the host's time.
#pragma once

#include "common/ids.hpp"

namespace uroce::transport {

struct TimeScale {
  unsigned factor = 1;  // From 1 to limits::time_scale.

  Time on_device(Time host) const {
    return factor == 1 ? host : Time(host.time_since_epoch() / int64_t{factor});
  }
  // The first moment at which on_device() gives that time. Past the clock's range it is `never`.
  Time on_host(Time device) const {
    int64_t ticks = 0;
    return __builtin_mul_overflow(device.time_since_epoch().count(), int64_t{factor}, &ticks)
               ? never
               : Time(Duration(ticks));
  }
  // For a wait that serves a program and not the peer: the device's time in which `wait` passes on
  // the host, rounded up.
  Duration unstretched(Duration wait) const {
    return (wait + Duration(factor - 1)) / int64_t{factor};
  }
};

}  // namespace uroce::transport
