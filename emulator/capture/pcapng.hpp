// The blocks of a pcapng file with Ethernet interfaces. libpcap reads the format, but cannot
// write it.
#pragma once

#include <string>
#include <vector>

#include "common/bytes.hpp"
#include "common/ids.hpp"

namespace uroce::emulator::pcapng {

using Blocks = std::vector<uint8_t>;

struct Packet {
  uint32_t interface;  // They are numbered as they are added.
  Duration time;       // Since 1970.
  bool outbound;
  Bytes data;
  uint32_t original_length;
  uint64_t missed_before;
  std::string_view comment;
};

void add_header(Blocks& out);
// `port` is the name of the device's port.
void add_interface(Blocks& out, std::string_view device, const std::string& port,
                   uint32_t snap_length);
void add_packet(Blocks& out, const Packet& packet);
void add_statistics(Blocks& out, Duration time, uint64_t captured, uint64_t missed);

}  // namespace uroce::emulator::pcapng
