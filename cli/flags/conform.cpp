#include "cli/flags/commands.hpp"

namespace uroce::cli {

void add_conform_command(Commands& /*commands*/) {}

}  // namespace uroce::cli
