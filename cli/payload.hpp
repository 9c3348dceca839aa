// Bytes as commands take and show them.
#pragma once

#include <cstdint>
#include <string>

namespace uroce::cli {

// These three throw UsageError. `what` names the flag, and `advice` ends the message.
uint64_t size_of(const std::string& text, const char* what);
uint64_t number_of(const std::string& text, const char* what);
std::string from_hex(std::string text, const char* advice);
// "-" is standard input. Stops past `most`, which is enough to refuse it.
std::string from_file(const std::string& path, uint64_t most);

void print_dump(std::string_view bytes, uint64_t offset = 0);

}  // namespace uroce::cli
