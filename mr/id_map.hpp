// The table for what every packet looks up by number: QPs and regions.
#pragma once

#include <tsl/robin_map.h>

#include "common/ids.hpp"

namespace uroce::mr {

// The table takes a hash's low bits, and pinned numbers may differ in any.
struct IdHash {
  template <class Id>
  size_t operator()(Id id) const {
    return raw(id) * 0x9e3779b97f4a7c15U >> 32;
  }
};

// std::unordered_map would cost a division and three dependent loads.
template <class Id, class T>
using IdMap = tsl::robin_map<Id, T*, IdHash>;

}  // namespace uroce::mr
