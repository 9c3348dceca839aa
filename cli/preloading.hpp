// Foresees whether the loader will honour LD_PRELOAD for a command.
#pragma once

#include <string>

namespace uroce::cli {

// A clause such as "/bin/busybox is linked statically". It is empty if there is no obstacle, or if
// the command's file cannot be found or read. The command is looked up as execvp does. Throws if
// its glibc is too old for the shim, as it would then not start at all.
std::string why_not_preloaded(const std::string& command, const std::string& shim);

}  // namespace uroce::cli
