// A ring as the provider sees it. It trusts the ring's header, so it is not for the daemon.
#pragma once

#include "common/rings.hpp"

namespace uroce::shim {

struct RingView {
  uint8_t* slot(uint32_t index) const {
    return reinterpret_cast<uint8_t*>(&header + 1) +
           (size_t{index & header.index_mask} << header.log2_slot_bytes);
  }
  uint32_t after(uint32_t index) const { return (index + 1) & header.index_mask; }

  RingHeader& header;
};

}  // namespace uroce::shim
