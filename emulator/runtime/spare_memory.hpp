// Memory that the daemon sets aside. When the heap cannot grow, as under `ulimit -v`, `new` draws
// on it rather than throw: ending a client takes memory too, much of it in destructors.
#pragma once

#include <cstdint>

namespace uroce::emulator::spare_memory {

// Sets it aside, or takes back what was drawn. False if some is still missing.
bool refill();
// How often it has been drawn on so far.
uint64_t draws();

}  // namespace uroce::emulator::spare_memory
