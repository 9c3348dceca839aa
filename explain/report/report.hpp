// An analysis as text, as JSON and as a web page. `file` is the capture's name.
#pragma once

#include <iosfwd>

#include "explain/report/coverage.hpp"

namespace uroce::explain {

// These write a connection at a time, as there may be very many.
void write_text(std::ostream& out, const Analysis& analysis, const std::string& file);
void write_json(std::ostream& out, const Analysis& analysis, const std::string& file);
// Needs Options::for_page.
void write_page(std::ostream& out, const Analysis& analysis, const std::string& file);

// Such as "8 frames, 3 Sends, 1 Read, 112 payload bytes, 4 ACKs".
std::string summary_of(const Totals& totals);
// Such as "4 of RoCEv2, 2 of RoCE v1, 7 pause frames".
std::string kinds_of_frames(const Analysis& analysis);

}  // namespace uroce::explain
