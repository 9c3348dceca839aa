// The ways into a client's memory that the daemon will use. It takes none on the client's word.
#pragma once

#include <memory>
#include <vector>

#include "common/ids.hpp"
#include "common/protocol.hpp"
#include "emulator/server/sockets.hpp"
#include "mr/process_memory.hpp"

namespace uroce::emulator {

// `fds` came with the request to open a context. It may hold the client's `mem` file.
std::unique_ptr<mr::ProcessMemory> memory_of(const Owner& owner, std::vector<Fd>& fds,
                                             mr::WordCopy word_copy);

// Adds the quicker way, if the client is the daemon's own user, and says whether any way works.
bool reach(mr::ProcessMemory& memory, const Credentials& peer, const Fd& shared_file,
           const protocol::Probe& probe);

}  // namespace uroce::emulator
