// What hdl/uroce_pkg.sv imports in place of the functions of uroce.h that take bytes or structs.
// Bytes cross one at a time, through a buffer in the NIC: DPI's open arrays would tie the library
// to one simulator's svdpi.h.
#include "embed/handle.hpp"

using uroce::embed::Device;
using uroce::embed::guarded;

namespace {

uint32_t staged(const uroce_nic* nic) { return static_cast<uint32_t>(nic->dpi_bytes.size()); }

// Returns `result`, and keeps the bytes unless that is an error.
int stage(uroce_nic* nic, int result, const uint8_t* data, size_t length) {
  if (result < 0) return result;
  const int kept = guarded(nic, [&](Device&) { nic->dpi_bytes.assign(data, data + length); });
  return kept < 0 ? kept : result;
}

}  // namespace

extern "C" {

int uroce_dpi_resize(uroce_nic* nic, uint32_t length) {
  return guarded(nic, [&](Device&) { nic->dpi_bytes.resize(length); });
}

uint32_t uroce_dpi_length(uroce_nic* nic) { return nic != nullptr ? staged(nic) : 0; }

void uroce_dpi_set(uroce_nic* nic, uint32_t index, uint8_t value) {
  if (index < uroce_dpi_length(nic)) nic->dpi_bytes[index] = value;
}

uint8_t uroce_dpi_get(uroce_nic* nic, uint32_t index) {
  return index < uroce_dpi_length(nic) ? nic->dpi_bytes[index] : 0;
}

int uroce_dpi_give_frame(uroce_nic* nic) {
  return guarded(
      nic, [&](Device&) { return uroce_give_frame(nic, nic->dpi_bytes.data(), staged(nic)); });
}

int uroce_dpi_take_frame(uroce_nic* nic) {
  const uint8_t* frame = nullptr;
  const int length = uroce_take_frame(nic, &frame);
  return stage(nic, length, frame, length);
}

// A negative `imm` is none.
int uroce_dpi_post(uroce_nic* nic, uint32_t qpn, uint32_t operation, uint64_t addr, uint32_t rkey,
                   int64_t imm, uint64_t value, uint64_t compare) {
  return guarded(nic, [&](Device&) {
    if (imm > UINT32_MAX) uroce::embed::reject("imm is {:#x}, which has over 32 bits", imm);
    const uroce_work work{.operation = operation,
                          .rkey = rkey,
                          .addr = addr,
                          .data = nic->dpi_bytes.data(),
                          .length = staged(nic),
                          .has_imm = imm >= 0 ? 1U : 0U,
                          .imm = static_cast<uint32_t>(imm),
                          .value = value,
                          .compare = compare};
    return uroce_post(nic, qpn, &work);
  });
}

int uroce_dpi_poll(uroce_nic* nic, uint32_t qpn, const char** status, uint64_t* value) {
  uroce_completion completion{.status_name = ""};
  const int found = uroce_poll(nic, qpn, &completion);
  *status = completion.status_name;
  *value = completion.value;
  return stage(nic, found, completion.data, completion.length);
}

int uroce_dpi_recv(uroce_nic* nic, uint32_t qpn, const char** status, int64_t* imm) {
  uroce_completion completion{.status_name = ""};
  const int found = uroce_recv(nic, qpn, &completion);
  *status = completion.status_name;
  *imm = completion.has_imm != 0 ? int64_t{completion.imm} : -1;
  return stage(nic, found, completion.data, completion.length);
}

int uroce_dpi_read_memory(uroce_nic* nic, uint32_t rkey, uint64_t offset) {
  return guarded(nic, [&](Device&) {
    return uroce_read_memory(nic, rkey, offset, nic->dpi_bytes.data(), staged(nic));
  });
}

int uroce_dpi_write_memory(uroce_nic* nic, uint32_t rkey, uint64_t offset) {
  return guarded(nic, [&](Device&) {
    return uroce_write_memory(nic, rkey, offset, nic->dpi_bytes.data(), staged(nic));
  });
}

int uroce_dpi_next_reason(uroce_nic* nic, uint64_t* time, const char** id, const char** headline,
                          const char** message, const char** fix) {
  uroce_reason reason{0, "", "", "", ""};
  const int found = uroce_next_reason(nic, &reason);
  *time = reason.time;
  *id = reason.id;
  *headline = reason.headline;
  *message = reason.message;
  *fix = reason.fix;
  return found;
}

// A DPI string cannot be NULL, so an empty one stands for an error.
const char* uroce_dpi_conform_report(uroce_nic* nic, const char* format) {
  const char* const report = uroce_conform_report(nic, format);
  return report != nullptr ? report : "";
}

}  // extern "C"
