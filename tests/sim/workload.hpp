// Chooses the work requests that a program will post, and the receives that its peer will.
#pragma once

#include "tests/sim/scenario.hpp"

namespace uroce::sim {

// With `flawed`, one of the work requests may be made to fail.
void plan_work(Side& side, bool flawed, const Weather& weather, Random& random);

}  // namespace uroce::sim
