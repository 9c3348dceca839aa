#include "bench/native/requests.hpp"

#include <algorithm>
#include <random>
#include <stdexcept>

#include "common/limits.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::bench {

uint8_t opcode_named(const std::string& name) {
  if (name == "write") return wire::op::write_only;
  if (name == "read") return wire::op::read_request;
  if (name == "fetch-add") return wire::op::fetch_add;
  throw std::invalid_argument("--op is \"" + name + "\", but must be write, read or fetch-add");
}

Requests::Requests(wire::Path path, const Work& work)
    : is_write_(work.opcode == wire::op::write_only), size_(work.size) {
  std::mt19937_64 random(work.seed);
  std::array<uint8_t, limits::frame_bytes> buffer{};
  const uint64_t stride = work.opcode == wire::op::fetch_add ? 0 : work.size;
  const size_t payload_bytes = is_write_ ? work.size : 0;
  wire::Draft draft;
  for (uint32_t slot = 0; slot < slots; ++slot) {
    if (work.singly) path.source_port ^= 1;
    const wire::Route route(path);
    draft = route.write(buffer.data(),
                        {.opcode = work.opcode,
                         .dest_qpn = work.qpn,
                         .address = work.address + slot * stride,
                         .rkey = work.rkey,
                         .length = work.size,
                         .operand = 1},
                        payload_bytes);
    draft_ = {nullptr, draft.length, draft.ip_offset, draft.bth_offset, draft.payload_offset};
    std::generate_n(draft.payload(), payload_bytes, [&] { return static_cast<uint8_t>(random()); });
    stamp(draft.data, Psn(0));
    icrcs_[slot] = wire::compute_icrc(draft.ip());
    frames_.insert(frames_.end(), draft.data, draft.data + draft.length);
  }
  length_ = draft.length;
  for (uint32_t byte = 0; byte < icrc_change_.size(); ++byte) {
    for (uint32_t value = 0; value < 256; ++value) {
      stamp(draft.data, Psn(value << (8 * byte)));
      icrc_change_[byte][value] = wire::compute_icrc(draft.ip()) ^ icrcs_.back();
    }
  }
}

std::vector<uint8_t> Requests::payload(Psn psn) const {
  std::vector<uint8_t> frame(length_);
  write(frame.data(), psn);
  const auto start = frame.begin() + draft_.payload_offset;
  return {start, start + size_};
}

}  // namespace uroce::bench
