// What a C caller holds, and the guard that keeps exceptions from reaching it.
#pragma once

#include "embed/device.hpp"

struct uroce_nic {
  explicit uroce_nic(const char* settings) : device(settings) {}

  uroce::embed::Device device;
  bool is_broken = false;  // A call failed halfway.
  // What the latest pointers that the caller was given lead to.
  uroce::embed::Buffer frame;
  uroce::explain::Explanation reason;
  std::string report;
  uroce::embed::Buffer dpi_bytes;
};

namespace uroce::embed {

// For uroce_error().
void note_error(const char* text) noexcept;

// Returns what `call` returns, 0 if that is nothing, or -1 if it throws.
template <class Result = int, class Call>
Result guarded(uroce_nic* nic, Call call) noexcept {
  try {
    if (nic == nullptr) reject("the NIC is NULL");
    if (nic->is_broken) reject("an earlier call failed halfway, so the NIC can only be closed");
    if constexpr (std::is_void_v<decltype(call(nic->device))>) {
      call(nic->device);
      return 0;
    } else {
      return static_cast<Result>(call(nic->device));
    }
  } catch (const std::invalid_argument& error) {
    note_error(error.what());
  } catch (const std::exception& error) {
    if (nic != nullptr) nic->is_broken = true;
    note_error(error.what());
  }
  return -1;
}

}  // namespace uroce::embed
