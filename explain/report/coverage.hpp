// What an analysis has not judged, and what its capture cannot tell, in sentences.
#pragma once

#include "explain/analysis.hpp"

namespace uroce::explain {

struct PassedOver {
  uint64_t frames = 0;
  std::string why;  // Such as "2 frames look like RoCEv2, but ...".
};

// What keeps a capture with no findings from being clean.
std::vector<PassedOver> passed_over(const Analysis& analysis);
std::vector<std::string> notes_on(const Analysis& analysis);
const char* id_of(Doubt doubt);

// Such as "1 frame" or "2 frames".
std::string counted(uint64_t count, const char* what);

}  // namespace uroce::explain
