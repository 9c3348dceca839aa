// An analysis as text, as JSON and as a web page. `file` is the capture's name.
#pragma once

#include "explain/analysis.hpp"

namespace uroce::explain {

std::string as_text(const Analysis& analysis, const std::string& file);
std::string as_json(const Analysis& analysis, const std::string& file);
// Needs Options::for_page.
std::string as_page(const Analysis& analysis, const std::string& file);

// Such as "8 frames, 3 Sends, 1 Read, 112 payload bytes, 4 ACKs".
std::string summary_of(const Totals& totals);

}  // namespace uroce::explain
