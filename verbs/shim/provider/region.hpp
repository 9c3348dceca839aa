// A region as libibverbs keeps it.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

#include "common/verbs.hpp"
#include "verbs/shim/provider/commands.hpp"

namespace uroce::shim::provider {

struct Region : ibv_mr {
  // libibverbs neither re-registers a region with no pages, nor minds it at a fork.
  enum class Kind : int { plain, without_pages };

  Kind kind;
  Access access;
};

// One that the shim has made. Its kind is `without_pages`.
struct OwnRegion : Region {
  uint64_t newer_fields[8];
  std::atomic<uint32_t>* users;  // Those of its device memory, or null.
};

// Sends a command that is answered as REG_MR is. Returns null, with errno set, if it fails.
template <class Body>
OwnRegion* make_region(ibv_pd* pd, uint32_t code, const Body& body, size_t length) {
  Made<OwnRegion> region;
  ib_uverbs_reg_mr_resp response{};
  if (!region || ask(pd->context, code, body, &response) != 0) return nullptr;
  static_cast<ibv_mr&>(*region.get()) = {
      pd->context, pd, nullptr, length, response.mr_handle, response.lkey, response.rkey};
  region->kind = Region::Kind::without_pages;
  return region.release();
}

}  // namespace uroce::shim::provider
