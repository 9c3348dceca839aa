// What a thread that sleeps asks of the kernel's scheduler.
#pragma once

namespace uroce::dpdk {

// Asks to run the calling thread as soon as it wakes, even beside spinning ones. It takes what the
// kernel grants, and keeps a policy or a nice value that the user has chosen.
void prefer_prompt_wakeups();

}  // namespace uroce::dpdk
