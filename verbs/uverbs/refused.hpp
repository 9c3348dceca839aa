// How a verb says no: with the errno that the kernel would give, and a reason for `uroce why`.
#pragma once

#include <cerrno>
#include <exception>

#include "common/refusal.hpp"

namespace uroce::verbs {

struct Refused : std::exception {
  Refused(int errno_value, Objection why) : error(errno_value), refusal(why) {}

  static Refused invalid(const char* field, uint64_t value, int error = EINVAL) {
    return {error, Refusal{Reason::verb_invalid, 0, value, 0, field}};
  }
  static Refused unsupported(const char* field, uint64_t value) {
    return {EOPNOTSUPP, Refusal{Reason::verb_unsupported, 0, value, 0, field}};
  }
  static Refused busy(const char* what, uint64_t users) {
    return {EBUSY, Refusal{Reason::verb_busy, 0, users, 0, what}};
  }
  static Refused quota(uint64_t limit, const char* what) {
    return {ENOMEM, Refusal{Reason::quota_reached, limit, 0, 0, what}};
  }

  int error;
  Objection refusal;  // Empty if it has already been reported.
};

inline void require(bool holds, const char* field, uint64_t value) {
  if (!holds) throw Refused::invalid(field, value);
}

inline void require_at_most(uint64_t limit, const char* field, uint64_t value) {
  if (value > limit)
    throw Refused(EINVAL, Refusal{Reason::verb_above_limit, limit, value, 0, field});
}

}  // namespace uroce::verbs
