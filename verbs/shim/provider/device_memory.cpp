// Device memory. It is pages of the shim's, of which the program has no address, and the daemon
// knows it only through its zero-based regions.
#include "verbs/shim/libc.hpp"
#include "verbs/shim/provider/region.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

struct DeviceMemory : ibv_dm {
  uint64_t newer_fields[8];
  uint8_t* bytes;
  size_t length;
  std::atomic<uint32_t> users;

  int check_range(uint64_t offset, size_t size) const {
    if (size <= length && offset <= length - size) return 0;
    return refuse(context, Which::dm_range, offset + size);
  }
  // ConnectX copies whole 32-bit words, and so does this, for a program's mistake to show.
  int check_copy(uint64_t offset, size_t size) const {
    if (const int error = check_range(offset, size)) return error;
    const uint64_t odd = offset % 4 != 0 ? offset : size;
    return odd % 4 == 0 ? 0 : refuse(context, Which::dm_copy_alignment, odd);
  }
};

int copy_to_dm(ibv_dm* dm, uint64_t offset, const void* from, size_t size) {
  const auto& own = *static_cast<DeviceMemory*>(dm);
  if (const int error = own.check_copy(offset, size)) return error;
  std::memcpy(own.bytes + offset, from, size);
  return 0;
}

int copy_from_dm(void* to, ibv_dm* dm, uint64_t offset, size_t size) {
  const auto& own = *static_cast<DeviceMemory*>(dm);
  if (const int error = own.check_copy(offset, size)) return error;
  std::memcpy(to, own.bytes + offset, size);
  return 0;
}

// Returns false if the context has too much. It asks no daemon, so a forked child can allocate.
bool count_device_memory(const ibv_context* context, size_t length, bool is_taken) {
  constexpr uint64_t block = 64;
  File* const file = peek(context->cmd_fd);
  if (file == nullptr) return false;
  const uint64_t bytes = (length + block - 1) / block * block;
  if (is_taken && (file->device_memory_bytes += bytes) <= limits::device_memory_bytes) return true;
  file->device_memory_bytes -= bytes;
  return !is_taken;
}

ibv_dm* alloc_dm(ibv_context* context, ibv_alloc_dm_attr* attributes) {
  const size_t length = attributes->length;
  if (attributes->comp_mask != 0)
    return refuse_to_make(context, Which::comp_mask, attributes->comp_mask);
  if (length == 0) return refuse_to_make(context, Which::dm_empty, 0);
  if (length > limits::device_memory_bytes)
    return refuse_to_make(context, Which::dm_length, length);
  if (attributes->log_align_req > protocol::ReportRefusal::meaning_of(Which::dm_alignment).limit)
    return refuse_to_make(context, Which::dm_alignment, attributes->log_align_req);
  Made<DeviceMemory> dm;
  if (!dm) return nullptr;
  if (!count_device_memory(context, length, true))
    return refuse_to_make(context, Which::dm_quota, 0);
  dm->bytes = static_cast<uint8_t*>(map_own(length));
  if (dm->bytes == nullptr) {
    count_device_memory(context, length, false);
    return nullptr;
  }
  dm->context = context;
  dm->memcpy_to_dm = copy_to_dm;
  dm->memcpy_from_dm = copy_from_dm;
  dm->length = length;
  return dm.release();
}

int free_dm(ibv_dm* dm) {
  auto* own = static_cast<DeviceMemory*>(dm);
  if (const uint32_t users = own->users) return refuse(dm->context, Which::dm_busy, users);
  kernel(SYS_munmap, own->bytes, own->length);
  count_device_memory(dm->context, own->length, false);
  std::free(own);
  return 0;
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, uint64_t offset, size_t length, unsigned access) {
  auto& own = *static_cast<DeviceMemory*>(dm);
  if ((access & (rights::zero_based | rights::on_demand)) != rights::zero_based)
    return refuse_to_make(pd->context, Which::dm_access, access);
  if (own.check_range(offset, length) != 0) return nullptr;
  // An empty region must lie within a page.
  const auto start = reinterpret_cast<uint64_t>(own.bytes + (length != 0 ? offset : 1));
  const ib_uverbs_reg_mr request{.start = start,
                                 .length = length,
                                 .hca_va = start,
                                 .pd_handle = pd->handle,
                                 .access_flags = access};
  OwnRegion* region = make_region(pd, IB_USER_VERBS_CMD_REG_MR, request, length);
  if (region != nullptr) ++*(region->users = &own.users);
  return region;
}

}  // namespace

void supply_device_memory_verbs(Operations& operations) {
  operations.supply(operations.slot(&verbs_context::alloc_dm), alloc_dm);
  operations.supply(operations.slot(&verbs_context::free_dm), free_dm);
  operations.supply(operations.slot(&verbs_context::reg_dm_mr), reg_dm_mr);
}

}  // namespace uroce::shim::provider
