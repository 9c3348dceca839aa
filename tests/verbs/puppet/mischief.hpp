// What a broken client does to its own context.
#pragma once

#include <cstdint>

namespace check {

// Overwrites the rings and the context page of busy QPs, and rings their doorbells.
void scribble_on_a_new_context(uint32_t seed);

// Names low handles in a context that has no objects. Returns how many commands were accepted.
unsigned guess_handles_in_a_new_context();

}  // namespace check
