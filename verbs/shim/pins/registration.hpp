// What happens to pages as they are registered.
#pragma once

#include <rdma/ib_user_verbs.h>

#include "common/protocol.hpp"

namespace uroce::shim {

// Faults the pages in as the kernel's pinning would, and says what it found. From then on the shim
// watches for the ways in which those pages could go. An on-demand region's are left alone.
protocol::Note prepare_pages(const ib_uverbs_reg_mr& request);

}  // namespace uroce::shim
