// A config file's bytes, made into a TOML document.
#pragma once

#include <toml++/toml.h>

#include <filesystem>

namespace uroce::emulator {

// Throws UsageError, with the file, the line and the cause.
toml::table read_document(const std::filesystem::path& path);

}  // namespace uroce::emulator
