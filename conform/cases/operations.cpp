// Each operation on a clean link: lengths round the MTU, padding, and the atomics' arithmetic.
#include <fmt/format.h>

#include "conform/cases.hpp"

namespace uroce::conform {
namespace {

constexpr size_t guard_bytes = 8;  // On each side of what is written or read.

Task<> write_of(Probe& p, Size size, size_t skew, bool immediate) {
  Image image(p, size.at(p.mtu) + skew + 2 * guard_bytes);
  co_await image.prepare();
  {
    const Probe::Under under(p, immediate ? Rule::send_accepted : Rule::acknowledged);
    co_await p.deliver(image.write(guard_bytes + skew, size.at(p.mtu), immediate));
  }
  co_await image.verify();
}

Task<> read_of(Probe& p, Size size, size_t skew) {
  Image image(p, size.at(p.mtu) + skew + 2 * guard_bytes);
  co_await image.prepare();
  const Answer answer = co_await p.exchange(p.read(guard_bytes + skew, size.at(p.mtu)));
  const Probe::Under under(p, Rule::read_contents);
  image.compare(guard_bytes + skew, answer.payload);
}

// No request can show what a receive holds.
Task<> send_of(Probe& p, Size size, bool immediate) {
  const size_t length = size.at(p.mtu);
  if (length > p.settings.receive_bytes.value_or(3 * p.mtu))
    throw Skip{fmt::format("it needs receives of {} bytes", length)};
  co_await p.deliver(p.send(p.random_bytes(length), immediate));
  p.is_unchecked = length != 0 || immediate;
}

Task<> at_edge_of_region(Probe& p, bool is_end) {
  const uint64_t usual = p.origin;
  p.origin = p.settings.address + (is_end ? p.settings.length - 8 : 0);
  Image image(p, 8);
  co_await image.prepare();
  if (p.supports(can::write)) co_await p.deliver(image.write(is_end ? 7 : 0, 1));
  co_await image.verify();
  p.origin = usual;
}

Task<> empty_with_no_key(Probe& p, bool is_read) {
  Request request = is_read ? p.read(0, 0) : p.write(0, {})[0];
  request.address = 0;
  request.rkey = Rkey{~raw(request.rkey)};
  co_await p.exchange(request);
}

Task<> padding_is_not_written(Probe& p) {
  Image image(p, 16);
  co_await image.prepare();
  Request write = image.write(4, 5)[0];
  write.twist.text = "padding of 0xff";
  write.twist.before_sealing = [](Twisted& frame) { std::fill_n(frame.icrc() - 3, 3, 0xff); };
  co_await p.exchange(write);
  co_await image.verify();
}

Task<> add_to(Probe& p, uint64_t word, uint64_t addend) {
  co_await store_word(p, word);
  const Answer answer = co_await p.exchange(p.fetch_add(0, addend));
  expect_value(p, answer, word);
  co_await expect_word(p, word + addend);
}

// The compare value differs from the word in these bits.
Task<> swap_if_equal(Probe& p, uint64_t difference) {
  const uint64_t word = p.random();
  const uint64_t swap = p.random();
  co_await store_word(p, word);
  const Answer answer = co_await p.exchange(p.compare_swap(0, word ^ difference, swap));
  expect_value(p, answer, word);
  co_await expect_word(p, difference == 0 ? swap : word);
}

// The word in memory has the responder's own byte order.
Task<> atomic_in_memory(Probe& p, uint8_t opcode) {
  Image image(p, 24);
  co_await image.prepare();
  const uint64_t usual = std::exchange(p.origin, p.origin + 8);
  const uint64_t word = co_await load_word(p);
  const auto little = load<uint64_t>(&image.bytes()[8]);
  const bool is_little = word == little;
  if (!is_little && word != __builtin_bswap64(little)) {
    p.fail(fmt::format("value {:#x} or {:#x}, as was written there", little,
                       __builtin_bswap64(little)));
  }
  const uint64_t changed = p.random();
  co_await p.exchange(change_word(p, opcode, word, changed));
  p.origin = usual;
  Data due(image.bytes().begin(), image.bytes().end());
  store(&due[8], is_little ? changed : __builtin_bswap64(changed));
  const Data found = co_await fetch(p, 0, due.size());
  const auto text = [](Bytes bytes) {
    return fmt::format("{} | {} | {}", hex_text(bytes.first(8)), hex_text(bytes.subspan(8, 8)),
                       hex_text(bytes.last(8)));
  };
  if (found != due) p.fail(text(due), text(found));
  p.remark = is_little ? "words are little-endian" : "words are big-endian";
}

struct NamedSize {
  const char* name;
  Size size;
  bool with_immediate = false;  // Too. Each takes a receive, so there are fewer.
};
constexpr auto named_sizes = std::to_array<NamedSize>({{"4_bytes", {0, 4}},
                                                       {"empty", {0, 0}, true},
                                                       {"1_byte", {0, 1}, true},
                                                       {"2_bytes", {0, 2}},
                                                       {"3_bytes", {0, 3}},
                                                       {"mtu_less_1", {1, -1}},
                                                       {"mtu", {1, 0}, true},
                                                       {"mtu_plus_1", {1, 1}, true},
                                                       {"2_mtus", {2, 0}},
                                                       {"3_mtus_less_1", {3, -1}}});
constexpr Size past_16_bits{0, 65540};
constexpr Size unaligned_size{1, 6};

void add_write_cases(Cases& cases) {
  constexpr Rule rule = Rule::write_lands;
  for (const auto& [name, size, with_immediate] : named_sizes)
    cases.add(std::string("write.") + name, rule, can::write, 0, write_of, size, 0U, false);
  cases.add("write.over_64_kib", rule, can::write, 0, write_of, past_16_bits, 0U, false);
  cases.add("write.unaligned", rule, can::write, 0, write_of, unaligned_size, 3U, false);
  cases.add("write.padding", rule, can::write, 0, padding_is_not_written);
  cases.add("write.first_byte", rule, can::write, 0, at_edge_of_region, false);
  cases.add("write.last_byte", rule, can::write, 0, at_edge_of_region, true);
  cases.add("write.empty_any_key", Rule::empty_needs_no_key, can::write, 0, empty_with_no_key,
            false);
  for (const auto& [name, size, with_immediate] : named_sizes) {
    if (!with_immediate) continue;
    cases.add(std::string("write_imm.") + name, rule, can::write | can::immediate, 0, write_of,
              size, 0U, true);
  }
}

void add_read_cases(Cases& cases) {
  constexpr Rule rule = Rule::read_answered;
  for (const auto& [name, size, with_immediate] : named_sizes)
    cases.add(std::string("read.") + name, rule, can::read, 0, read_of, size, 0U);
  cases.add("read.over_64_kib", rule, can::read, 0, read_of, past_16_bits, 0U);
  cases.add("read.unaligned", Rule::read_contents, can::read, 0, read_of, unaligned_size, 3U);
  cases.add("read.empty_any_key", Rule::empty_needs_no_key, can::read, 0, empty_with_no_key, true);
}

void add_send_cases(Cases& cases) {
  constexpr Rule rule = Rule::send_accepted;
  for (const auto& [name, size, with_immediate] : named_sizes)
    cases.add(std::string("send.") + name, rule, can::send, 0, send_of, size, false);
  for (const auto& [name, size, with_immediate] : named_sizes) {
    if (!with_immediate) continue;
    cases.add(std::string("send_imm.") + name, rule, can::send | can::immediate, 0, send_of, size,
              true);
  }
}

void add_atomic_cases(Cases& cases) {
  constexpr Rule adds = Rule::fetch_add_adds;
  constexpr Rule swaps = Rule::compare_swap_swaps;
  constexpr uint64_t one = 1;
  constexpr unsigned sees_memory = can::write | can::read;
  cases.add("fetch_add.adds", adds, can::fetch_add, 0, add_to, 0x0102030405060708U,
            0x1020304050607080U);
  cases.add("fetch_add.carries", adds, can::fetch_add, 0, add_to, 0xffffffffU, one);
  cases.add("fetch_add.overflows", adds, can::fetch_add, 0, add_to, ~one, 5U);
  cases.add("fetch_add.in_memory", adds, can::fetch_add | sees_memory, 0, atomic_in_memory,
            wire::op::fetch_add);
  cases.add("compare_swap.equal", swaps, can::compare_swap, 0, swap_if_equal, 0U);
  cases.add("compare_swap.low_bit_differs", swaps, can::compare_swap, 0, swap_if_equal, one);
  cases.add("compare_swap.high_bit_differs", swaps, can::compare_swap, 0, swap_if_equal, one << 63);
  cases.add("compare_swap.in_memory", swaps, can::compare_swap | sees_memory, 0, atomic_in_memory,
            wire::op::compare_swap);
}

}  // namespace

void add_operation_cases(Cases& cases) {
  add_write_cases(cases);
  add_read_cases(cases);
  add_send_cases(cases);
  add_atomic_cases(cases);
}

}  // namespace uroce::conform
