// The uverbs commands that only the shim sends. They stand for verbs that Linux has no write()
// command for, or that the rxe provider does not pass on.
#pragma once

#include <array>
#include <cerrno>
#include <cstdint>

#include "common/limits.hpp"
#include "common/reason.hpp"
#include "common/rings.hpp"

namespace uroce::protocol {

constexpr uint32_t no_handle = UINT32_MAX;

// To the rxe provider an XRC_SEND QP is an RC QP, whose SRQ has this handle.
constexpr uint32_t xrc_send_mark = UINT32_MAX;

// rxe's, by which programs know how to drive its provider.
constexpr uint32_t vendor_id = 0xffffff;

// The flags of REREG_MR.
namespace rereg {
constexpr uint32_t translation = 1;
constexpr uint32_t pd = 2;
constexpr uint32_t paging = 1U << 16;  // The shim's own: the region becomes on demand, or pinned.
constexpr uint32_t new_pages = translation | paging;
}  // namespace rereg

// Registered pages have gone or moved. It is answered once no lcore uses them as they were.
struct AlterPages {
  static constexpr uint32_t command = 0x7f;
  static constexpr size_t most = 32;
  // In place of a region: the pages that were brought in for those that are on demand.
  static constexpr uint32_t on_demand = UINT32_MAX;

  enum class ReleasedBy : uint32_t {
    nothing,
    munmap,
    mmap,
    mremap,
    madvise,
    shmdt,
    shmat,
    remap_file_pages,
    brk,
    free,
    realloc,
    malloc_trim,
    dlclose,
    thread_exit,
    unseen_call,
  };
  struct Run {
    uint32_t region;  // Its handle.
    ReleasedBy released_by;
    uint64_t start;
    uint64_t end;
    uint64_t shift;  // If not released: how far from their addresses the pages can be reached.
  };

  uint64_t count = 0;
  Run runs[most]{};
};

// Ends an errand, or tells of pages that were brought in without one.
struct FinishErrand {
  static constexpr uint32_t command = 0x7e;
  static constexpr uint64_t no_errand = UINT64_MAX;

  uint64_t number = no_errand;
  uint64_t start = 0;  // The pages that are now there.
  uint64_t end = 0;
  uint32_t are_writable = 0;
  int32_t error = 0;
};

// Checks the ranges of an ibv_advise_mr. The answer is the address of each in the program.
struct Advise {
  static constexpr uint32_t command = 0x7d;
  using Addresses = std::array<uint64_t, limits::sges>;

  uint32_t pd = 0;
  uint32_t to_write = 0;
  uint32_t starts_errands = 0;
  uint32_t count = 0;
  Sge sges[limits::sges]{};
};

// Answered as REG_MR is.
struct AllocNullMr {
  static constexpr uint32_t command = 0x7c;
  uint32_t pd;
};

struct AllocTd {
  static constexpr uint32_t command = 0x7b;
  uint32_t comp_mask;
};

struct DeallocTd {
  static constexpr uint32_t command = 0x7a;
  uint32_t td;
};

// Answered as ALLOC_PD is.
struct AllocParentDomain {
  static constexpr uint32_t command = 0x79;
  uint32_t pd;
  uint32_t td;  // Or no_handle.
  uint32_t comp_mask;
};

// From now on each completion has a Timestamp.
struct StampCq {
  static constexpr uint32_t command = 0x78;
  uint32_t cq;
};

struct LimitRate {
  static constexpr uint32_t command = 0x77;
  uint32_t qp;
  uint32_t kilobits;  // A second. 0 is no limit.
};

// From now on the QP writes each word after the one before.
struct OrderWrites {
  static constexpr uint32_t command = 0x76;
  uint32_t qp;
};

// Makes a new SRQ an XRC SRQ.
struct JoinXrcDomain {
  static constexpr uint32_t command = 0x75;
  uint32_t srq;
  uint32_t xrcd;
  uint32_t cq;
};

struct GetSrqNumber {
  static constexpr uint32_t command = 0x74;
  uint32_t srq;
};

// The shim has refused a verb by itself, and tells `uroce why`.
struct ReportRefusal {
  static constexpr uint32_t command = 0x73;

  enum class Which : uint64_t {
    advice,
    advice_flags,
    advice_pages,
    errand_thread,
    comp_mask,
    missing_attribute,
    srq_type,
    xrc_receive_operations,
    xrc_bind,
    rate_too_low,
    rate_too_high,
    dm_empty,
    dm_length,
    dm_alignment,
    dm_quota,
    dm_busy,
    dm_copy_alignment,
    dm_range,
    dm_access,
    count,
  };
  struct Meaning {
    int error;
    Reason reason;
    const char* field;
    uint64_t limit = 0;
  };

  static constexpr Meaning meaning_of(Which which) {
    using enum Which;
    constexpr Reason invalid = Reason::verb_invalid, unsupported = Reason::verb_unsupported,
                     above = Reason::verb_above_limit;
    switch (which) {
      case advice: return {EOPNOTSUPP, unsupported, "ibv_advise_mr: advice"};
      case advice_flags: return {EINVAL, invalid, "ibv_advise_mr: flags"};
      case advice_pages: return {EFAULT, Reason::page_unmapped, "usable"};
      case errand_thread:
        return {
            ENOMEM, invalid,
            "ibv_reg_mr: paging and persistence need a thread, and the number that could start"};
      case comp_mask: return {EINVAL, unsupported, "The verb's comp_mask"};
      case missing_attribute:
        return {EINVAL, invalid, "The verb lacks an attribute that it needs, as its comp_mask"};
      case srq_type: return {EOPNOTSUPP, unsupported, "ibv_create_srq_ex: srq_type"};
      case xrc_receive_operations:
        return {EOPNOTSUPP, unsupported, "ibv_create_qp_ex: for an XRC_RECV QP, comp_mask"};
      case xrc_bind:
        return {EINVAL, invalid,
                "An XRC_SEND QP binds windows by ibv_wr_bind_mw alone, and qp_num"};
      case rate_too_low:
        return {EINVAL, invalid, "The least rate_limit is 1000 kb/s, and the QP's"};
      case rate_too_high: return {EINVAL, above, "The QP's rate_limit", limits::most_rate_limit};
      case dm_empty: return {EINVAL, invalid, "ibv_alloc_dm: length"};
      case dm_length: return {EINVAL, above, "ibv_alloc_dm: length", limits::device_memory_bytes};
      case dm_alignment: return {EINVAL, above, "ibv_alloc_dm: log_align_req", 12};
      case dm_quota:
        return {ENOMEM, Reason::quota_reached, "bytes of device memory in one context",
                limits::device_memory_bytes};
      case dm_busy: return {EBUSY, Reason::verb_busy, "ibv_free_dm: the device memory"};
      case dm_copy_alignment:
        return {EINVAL, invalid,
                "Device memory is copied in 32-bit words, and an offset or length"};
      case dm_range: return {EFAULT, invalid, "The range leaves the device memory, as its end"};
      case dm_access:
      case count: break;
    }
    return {EINVAL, invalid,
            "ibv_reg_dm_mr: it needs IBV_ACCESS_ZERO_BASED and no paging, and access"};
  }

  Which which;
  uint64_t value;
};

}  // namespace uroce::protocol
