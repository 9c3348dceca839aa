// `uroce run` as a container's first process.
#pragma once

namespace uroce::cli {

// The kernel gives process 1 no signal that it has no handler for, hands it every orphan, and kills
// all others as it exits. Few programs expect that, so this returns only in a child. The parent
// passes signals on to it, reaps orphans, and exits with its status as a shell would give it.
void continue_under_init();

}  // namespace uroce::cli
