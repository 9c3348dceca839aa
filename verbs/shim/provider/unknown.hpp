// What the shim does about a libibverbs or a provider whose private layout it does not know.
#pragma once

namespace uroce::shim {

// The context on `cmd_fd` goes without some or all of the shim's verbs.
void tell_unknown_provider(int cmd_fd);

}  // namespace uroce::shim
