#include "emulator/capture/pcapng.hpp"

#include <algorithm>
#include <array>

namespace uroce::emulator::pcapng {
namespace {

enum class Type : uint32_t { section = 0x0a0d0d0a, interface = 1, statistics = 5, packet = 6 };

// Options. A code's meaning depends on its block.
constexpr uint16_t opt_endofopt = 0;
constexpr uint16_t opt_comment = 1;
constexpr uint16_t shb_userappl = 4;
constexpr uint16_t if_name = 2;
constexpr uint16_t if_description = 3;
constexpr uint16_t if_tsresol = 9;
constexpr uint16_t epb_flags = 2;
constexpr uint16_t epb_dropcount = 4;
constexpr uint16_t isb_osdrop = 7;
constexpr uint16_t isb_usrdeliv = 8;

// The statistics are those of the whole capture.
constexpr uint32_t first_interface = 0;

class Block {
 public:
  Block(Blocks& out, Type type) : out_(out), start_(out.size()) { put(type).put(uint32_t{0}); }

  template <class T>
  Block& put(T value) {
    return append(bytes_of(value));
  }
  Block& time(Duration since_1970) {
    const auto count = static_cast<uint64_t>(since_1970.count());
    return put(static_cast<uint32_t>(count >> 32)).put(static_cast<uint32_t>(count));
  }
  Block& padded(Bytes bytes) {
    append(bytes);
    out_.resize(out_.size() + (-bytes.size() & 3));
    return *this;
  }
  Block& option(uint16_t code, Bytes value) {
    return put(code).put(static_cast<uint16_t>(value.size())).padded(value);
  }
  Block& text(uint16_t code, std::string_view value) {
    value = value.substr(0, UINT16_MAX);
    return option(code, {reinterpret_cast<const uint8_t*>(value.data()), value.size()});
  }
  // A block has its length at both ends.
  void close() {
    option(opt_endofopt, {});
    const auto length = static_cast<uint32_t>(out_.size() - start_ + sizeof(uint32_t));
    put(length);
    store(&out_[start_ + sizeof(Type)], length);
  }

 private:
  Block& append(Bytes bytes) {
    std::copy(bytes.begin(), bytes.end(), out_.insert(out_.end(), bytes.size(), 0));
    return *this;
  }

  Blocks& out_;
  size_t start_;
};

}  // namespace

void add_header(Blocks& out) {
  constexpr uint32_t byte_order_magic = 0x1a2b3c4d;
  constexpr std::array<uint16_t, 2> version{1, 0};
  constexpr int64_t unknown_length = -1;
  Block section(out, Type::section);
  section.put(byte_order_magic).put(version).put(unknown_length);
  section.text(shb_userappl, "uroce " UROCE_VERSION).close();
}

void add_interface(Blocks& out, std::string_view device, const std::string& port,
                   uint32_t snap_length) {
  constexpr uint32_t ethernet = 1;
  constexpr uint8_t nanoseconds = 9;
  Block interface(out, Type::interface);
  interface.put(ethernet).put(snap_length).text(if_name, device);
  interface.text(if_description, "uroce on " + port);
  interface.option(if_tsresol, bytes_of(nanoseconds)).close();
}

void add_packet(Blocks& out, const Packet& packet) {
  const uint32_t direction = packet.outbound ? 2 : 1;
  Block block(out, Type::packet);
  block.put(packet.interface).time(packet.time);
  block.put(static_cast<uint32_t>(packet.data.size())).put(packet.original_length);
  block.padded(packet.data).option(epb_flags, bytes_of(direction));
  if (packet.missed_before != 0) block.option(epb_dropcount, bytes_of(packet.missed_before));
  if (!packet.comment.empty()) block.text(opt_comment, packet.comment);
  block.close();
}

void add_statistics(Blocks& out, Duration time, uint64_t captured, uint64_t missed) {
  Block block(out, Type::statistics);
  block.put(first_interface).time(time);
  block.option(isb_osdrop, bytes_of(missed)).option(isb_usrdeliv, bytes_of(captured)).close();
}

}  // namespace uroce::emulator::pcapng
