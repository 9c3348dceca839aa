#include <fcntl.h>
#include <fmt/core.h>

#include "emulator/cli/actions.hpp"
#include "emulator/explain/reader.hpp"

namespace uroce::emulator {

int explain_capture(const CommonFlags&, const ExplainFlags& flags) {
  capture::Reader reader(Fd(::open(flags.file.c_str(), O_RDONLY | O_CLOEXEC), "cannot open it"));
  while (reader.next()) continue;
  fmt::print("{} frames\n{}", reader.frames(), reader.warning());
  return 0;
}

}  // namespace uroce::emulator
