// Runs one seed: whole NICs, a fake clock and a bad network, checked against the model.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace uroce::sim {

class Taps;

// What the runs went through, by name, to show that they reach the hard cases.
using Totals = std::map<std::string, uint64_t>;

// Throws std::logic_error if a NIC breaks a promise. With `trace` it prints every step. With
// `taps`, `uroce explain` judges what they capture.
void simulate(uint64_t seed, bool trace, Totals& totals, Taps* taps = nullptr);

}  // namespace uroce::sim
