// Turns an incident's plain data into what a person reads.
#pragma once

#include <functional>
#include <string>

#include "common/refusal.hpp"

namespace uroce::explain {

// What the device has, for messages that suggest alternatives.
struct Surroundings {
  std::string device{};  // Its name, if there are several.
  std::string addresses{};
  std::string qps{};
  std::string regions{};
  std::function<std::string(Qpn)> qp_name = [](Qpn) { return ""; };
};

struct Explanation {
  std::string headline;  // Which packet or program, and what became of it.
  std::string message;
  std::string fix;  // May be empty.
};

Explanation in_words(const Incident& incident, const Surroundings& surroundings);
// Such as "atomic_misaligned, on FETCH_ADD psn 101: The address ...".
std::string in_words(const Cause& cause, const Surroundings& surroundings);

}  // namespace uroce::explain
