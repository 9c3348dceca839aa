// Starts the helpers of `uroce run`, whose process goes on to become the user's command.
#pragma once

#include <functional>

namespace uroce::cli {

// Runs `body` in a new process, outside this one's session, so that no Ctrl-C reaches it. This
// process's wait() never sees it, even if it is a subreaper. Throws if it cannot be started.
void run_detached(const char* name, const std::function<void()>& body);

}  // namespace uroce::cli
