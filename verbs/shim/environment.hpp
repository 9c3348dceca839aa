// The variables that lead to the daemon. A program may clear its environment once it has started.
#pragma once

namespace uroce::shim {

// Each is the variable's value, else the one that it had when the shim was loaded, else null.
const char* socket_name();
const char* sysfs_root();
const char* run_number();

}  // namespace uroce::shim
