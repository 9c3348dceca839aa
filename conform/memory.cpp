#include "conform/memory.hpp"

#include <fmt/format.h>

namespace uroce::conform {

void need_room(const Probe& probe, size_t size) {
  const uint64_t needed = probe.origin - probe.settings.address + size;
  if (needed > probe.settings.length)
    throw Skip{fmt::format("it needs a region of {} bytes", needed)};
}

Task<Data> fetch(Probe& probe, size_t offset, size_t size) {
  const Probe::Under under(probe, Rule::read_answered);
  Data data;
  while (data.size() < size) {
    const size_t part = std::min<size_t>(size - data.size(), probe.mtu);
    const Answer answer = co_await probe.exchange(probe.read(offset + data.size(), part));
    data.insert(data.end(), answer.payload.begin(), answer.payload.end());
  }
  co_return data;
}

// A whole number of words, so that no padding is involved.
Image::Image(Probe& probe, size_t size) : probe_(probe) {
  need_room(probe, size + (-size & 3));
  bytes_ = probe.random_bytes(size + (-size & 3));
}

Task<> Image::prepare() {
  if (!probe_.supports(can::read)) co_return;
  if (!probe_.supports(can::write)) {
    probe_.is_unchecked = true;  // Its Reads can only be compared with one another.
    bytes_ = co_await fetch(probe_, 0, bytes_.size());
    co_return;
  }
  const Probe::Under under(probe_, Rule::acknowledged);
  for (size_t at = 0; at < bytes_.size(); at += probe_.mtu) {
    const Bytes part = bytes().subspan(at, std::min<size_t>(bytes_.size() - at, probe_.mtu));
    co_await probe_.deliver(probe_.write(at, part));
  }
}

Data Image::unlike(size_t offset, size_t size) {
  Data data = probe_.random_bytes(size);
  for (size_t at = 0; at < size; ++at) {
    if (data[at] == bytes_[offset + at]) data[at] = static_cast<uint8_t>(data[at] % 255 + 1);
  }
  return data;
}

Message Image::write(size_t offset, size_t size, bool immediate) {
  const Data data = unlike(offset, size);
  std::ranges::copy(data, bytes_.begin() + static_cast<ptrdiff_t>(offset));
  return probe_.write(offset, data, immediate);
}

void Image::compare(size_t offset, Bytes found) const {
  const Bytes due = bytes().subspan(offset, found.size());
  const auto at = static_cast<size_t>(std::ranges::mismatch(due, found).in1 - due.begin());
  if (at == due.size()) return;
  const auto text = [&](Bytes bytes) {
    return fmt::format("at {:#x}: {}", probe_.origin + offset + at, hex_text(bytes.subspan(at)));
  };
  probe_.fail(text(due), text(found));
}

Task<> Image::verify() {
  if (!probe_.supports(can::read)) {
    probe_.is_unchecked = true;
    co_return;
  }
  const Data found = co_await fetch(probe_, 0, bytes_.size());
  compare(0, found);
}

Request change_word(Probe& probe, uint8_t opcode, uint64_t from, uint64_t to) {
  return opcode == wire::op::fetch_add ? probe.fetch_add(0, to - from)
                                       : probe.compare_swap(0, from, to);
}

Task<uint64_t> load_word(Probe& probe) {
  const Probe::Under under(probe, Rule::atomic_answered);
  const Request request =
      probe.supports(can::fetch_add) ? probe.fetch_add(0, 0) : probe.compare_swap(0, 0, 0);
  const Answer answer = co_await probe.exchange(request);
  co_return answer.operand;
}

Task<> store_word(Probe& probe, uint64_t value) {
  const bool swaps = probe.supports(can::compare_swap);
  const uint8_t opcode = swaps ? wire::op::compare_swap : wire::op::fetch_add;
  const uint64_t old = co_await load_word(probe);
  const Probe::Under under(probe, swaps ? Rule::compare_swap_swaps : Rule::fetch_add_adds);
  co_await probe.exchange(change_word(probe, opcode, old, value));
  co_await expect_word(probe, value);
}

void expect_value(const Probe& probe, const Answer& answer, uint64_t value) {
  if (answer.operand != value)
    probe.fail(fmt::format("ATOMIC_ACK psn {}, value {:#x}", answer.psn.value(), value));
}

Task<> expect_word(Probe& probe, uint64_t value) {
  const uint64_t found = co_await load_word(probe);
  if (found != value)
    probe.fail(fmt::format("the word holds {:#x}", value), fmt::format("it holds {:#x}", found));
}

}  // namespace uroce::conform
