// The capabilities that rest on the shim's verbs, and the clock of timestamps.
#include <ctime>

#include "verbs/shim/provider/commands.hpp"
#include "verbs/shim/provider/verbs.hpp"

namespace uroce::shim::provider {
namespace {

Stock<int(ibv_context*, const ibv_query_device_ex_input*, ibv_device_attr_ex*, size_t)>
    stock_query_device;

// A forked child can ask nothing through its parent's context, so it opens one for the question.
int query_through_own_context(ibv_device* device, const ibv_query_device_ex_input* input,
                              ibv_device_attr_ex* attributes, size_t size) {
  const auto verb = [](const char* name) { return symbol_in("libibverbs.so.1", name); };
  auto* open = reinterpret_cast<decltype(ibv_open_device)*>(verb("ibv_open_device"));
  auto* close = reinterpret_cast<decltype(ibv_close_device)*>(verb("ibv_close_device"));
  if (open == nullptr || close == nullptr) return EACCES;
  ibv_context* own = open(device);
  if (own == nullptr) return errno;
  const int error = stock_query_device(own, input, attributes, size);
  close(own);
  return error;
}

// ibv_query_device() has room only for `orig_attr`.
int query_device(ibv_context* context, const ibv_query_device_ex_input* input,
                 ibv_device_attr_ex* attributes, size_t size) {
  const File* file = peek(context->cmd_fd);
  const int error = file != nullptr && file->inherited
                        ? query_through_own_context(context->device, input, attributes, size)
                        : stock_query_device(context, input, attributes, size);
  if (error != 0) return error;
  attributes->orig_attr.device_cap_flags |= IBV_DEVICE_XRC;
  if (size < offsetof(ibv_device_attr_ex, pci_atomic_caps)) return 0;
  attributes->device_cap_flags_ex |= IBV_DEVICE_XRC;
  attributes->completion_timestamp_mask = UINT64_MAX;
  attributes->hca_core_clock = 1'000'000;  // In kHz: a tick is a nanosecond.
  attributes->max_dm_size = limits::device_memory_bytes;
  attributes->packet_pacing_caps = {
      limits::least_rate_limit, limits::most_rate_limit,
      1U << IBV_QPT_RC | 1U << IBV_QPT_UC | 1U << IBV_QPT_UD | 1U << IBV_QPT_XRC_SEND};
  return 0;
}

// As on mlx5, all the ticks are in tv_nsec, and programs look only there.
int query_rt_values(ibv_context* context, ibv_values_ex* values) {
  if ((values->comp_mask & ~uint32_t{IBV_VALUES_MASK_RAW_CLOCK}) != 0)
    return refuse(context, Which::comp_mask, values->comp_mask);
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (values->comp_mask != 0) values->raw_clock = {0, now.tv_sec * 1'000'000'000 + now.tv_nsec};
  return 0;
}

}  // namespace

void supply_device_verbs(Operations& operations) {
  operations.wrap(operations.slot(&verbs_context::query_device_ex), query_device,
                  stock_query_device);
  operations.supply(operations.slot(&verbs_context::query_rt_values), query_rt_values);
}

}  // namespace uroce::shim::provider
