#include "verbs/shim/provider/unknown.hpp"

namespace uroce::shim {

void tell_unknown_provider(int /*cmd_fd*/) {}

}  // namespace uroce::shim
