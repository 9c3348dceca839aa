// pcapng: sections of either byte order, each with its own interfaces.
#include <fmt/format.h>

#include <algorithm>

#include "explain/input/formats.hpp"

namespace uroce::explain {
namespace {

namespace block {
constexpr uint32_t section = 0x0a0d0d0a;
constexpr uint32_t interface = 1;
constexpr uint32_t old_packet = 2;
constexpr uint32_t simple_packet = 3;
constexpr uint32_t packet = 6;
constexpr uint32_t journal_entry = 9;
constexpr uint32_t custom = 0xbad;
constexpr uint32_t custom_uncopied = 0x40000bad;
}  // namespace block

class Pcapng final : public Format {
 public:
  explicit Pcapng(ByteSource& source) : source_(source) { read_block(); }

  std::optional<CapturedFrame> next() override {
    while (const auto type = read_block()) {
      switch (*type) {
        case block::interface: add_interface(); break;
        case block::packet: return timed_packet(field<uint32_t>(0));
        case block::old_packet: return timed_packet(field<uint16_t>(0));
        case block::simple_packet: return simple_packet();
        case block::journal_entry:
        case block::custom:
        case block::custom_uncopied: return CapturedFrame{.time = time_, .link = LinkType::none};
        default: break;
      }
    }
    return std::nullopt;
  }

  size_t interfaces() const override { return interfaces_.size(); }

 private:
  struct Interface {
    LinkType link{};
    uint32_t snap_length = 0;
    uint64_t ticks_per_second = 1'000'000;
    uint64_t offset_seconds = 0;
  };

  [[noreturn]] static void refuse(const std::string& why) { throw FileBreak(why, false); }

  template <class T>
  T in_order(const uint8_t* at) const {
    std::array<uint8_t, sizeof(T)> bytes;
    std::copy_n(at, bytes.size(), bytes.begin());
    if (is_swapped_) std::ranges::reverse(bytes);
    return load<T>(bytes.data());
  }

  Bytes part(size_t at, size_t size) const {
    if (at + size > body_.size()) refuse("a block is too short for what it holds");
    return body_.subspan(at, size);
  }

  template <class T>
  T field(size_t at) const {
    return in_order<T>(part(at, sizeof(T)).data());
  }

  // Returns its type. The shortest block is that, its length, and its length again.
  std::optional<uint32_t> read_block() {
    constexpr uint32_t shortest = 12;
    constexpr uint32_t longest = 16 << 20;
    constexpr uint32_t order_mark = 0x1a2b3c4d;
    block_.resize(shortest);
    if (!source_.read_or_end(block_)) return std::nullopt;
    const auto type = in_order<uint32_t>(block_.data());
    if (type == block::section) {
      is_swapped_ = load<uint32_t>(&block_[8]) != order_mark;
      if (in_order<uint32_t>(&block_[8]) != order_mark) refuse("a section has no byte-order mark");
      interfaces_.clear();
    }
    const auto length = in_order<uint32_t>(&block_[4]);
    if (length < shortest || length > longest || length % 4 != 0)
      refuse(fmt::format("a block has the length {}", length));
    block_.resize(length);
    source_.read_all(MutableBytes(block_).subspan(shortest));
    if (in_order<uint32_t>(&block_[length - 4]) != length) refuse("a block's two lengths differ");
    body_ = Bytes(block_).subspan(8, length - shortest);
    if (type == block::section && field<uint16_t>(4) != 1)
      refuse(fmt::format("a section has version {}", field<uint16_t>(4)));
    return type;
  }

  void add_interface() {
    constexpr uint16_t resolution = 9;
    constexpr uint16_t offset = 14;
    constexpr size_t most = 65536;
    if (interfaces_.size() == most) refuse(fmt::format("it has more than {} interfaces", most));
    Interface added{LinkType{field<uint16_t>(0)}, field<uint32_t>(4)};
    for (size_t at = 8; at + 4 <= body_.size(); at += 4 + (field<uint16_t>(at + 2) + 3U) / 4 * 4) {
      const auto option = field<uint16_t>(at);
      if (option == 0) break;
      if (option == offset) added.offset_seconds = field<uint64_t>(at + 4);
      if (option == resolution) added.ticks_per_second = ticks_of(field<uint8_t>(at + 4));
    }
    interfaces_.push_back(added);
  }

  // A power of 10, or with the top bit one of 2.
  static uint64_t ticks_of(uint8_t resolution) {
    const uint64_t base = (resolution & 0x80) != 0 ? 2 : 10;
    uint64_t ticks = 1;
    for (int power = resolution & 0x7f; power != 0; --power) {
      if (__builtin_mul_overflow(ticks, base, &ticks)) refuse("an interface's clock is too fine");
    }
    return ticks;
  }

  const Interface& interface_of(uint32_t id) const {
    if (id >= interfaces_.size()) refuse(fmt::format("a frame is of the unknown interface {}", id));
    return interfaces_[id];
  }

  CapturedFrame timed_packet(uint32_t id) {
    constexpr uint64_t second = 1'000'000'000;
    const Interface& interface = interface_of(id);
    const __uint128_t ticks = uint64_t{field<uint32_t>(4)} << 32 | field<uint32_t>(8);
    time_ = static_cast<Nanoseconds>(ticks * second / interface.ticks_per_second +
                                     interface.offset_seconds * second);
    const auto held = field<uint32_t>(12);
    const auto length = field<uint32_t>(16);
    return {0, time_, interface.link, id, part(20, held), length - std::min(length, held)};
  }

  // It has no time of its own.
  CapturedFrame simple_packet() const {
    const Interface& interface = interface_of(0);
    const auto length = field<uint32_t>(0);
    const uint32_t held =
        interface.snap_length == 0 ? length : std::min(length, interface.snap_length);
    return {0, time_, interface.link, 0, part(4, held), length - held};
  }

  ByteSource& source_;
  std::vector<uint8_t> block_;
  Bytes body_;
  bool is_swapped_ = false;
  std::vector<Interface> interfaces_;
  Nanoseconds time_ = 0;
};

}  // namespace

std::unique_ptr<Format> open_pcapng(ByteSource& source) { return std::make_unique<Pcapng>(source); }

}  // namespace uroce::explain
