// Reads pcap and pcapng, gzipped or not, and takes each frame's link header off.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/bytes.hpp"
#include "common/fd.hpp"

struct pcap;
struct gzFile_s;

namespace uroce::explain {

using Nanoseconds = int64_t;

// Where a packet is in the file.
struct FrameNumber {
  uint64_t frame = 0;    // From 1, as Wireshark counts.
  uint32_t segment = 0;  // From 1, in a frame that holds several packets.

  auto operator<=>(const FrameNumber&) const = default;  // NOLINT(modernize-use-nullptr)
  // Such as "7", or "7.3" for the third packet of frame 7.
  std::string text() const;
};

struct Record {
  FrameNumber number{};
  Nanoseconds time = 0;  // Since the first frame.
  uint16_t ether_type = 0;
  Bytes bytes{};       // What follows the link header and any VLAN tags.
  size_t missing = 0;  // Bytes that the snap length cut off.
  // In a Linux cooked capture, which shows a frame once on each interface that it passes: a hash
  // of where this was. Only version 2 names the interface.
  std::optional<uint64_t> place{};
  bool names_interface = false;
};

class Reader {
 public:
  // Throws std::invalid_argument for a file that is no capture.
  explicit Reader(Fd file);

  // The record's bytes last until the next call. Throws std::invalid_argument for a pcapng file
  // with unlike interfaces, which libpcap cannot read.
  std::optional<Record> next();
  uint64_t frames() const { return frames_; }
  // Why the file ended early, or empty.
  const std::string& warning() const { return warning_; }

 private:
  void strip_link_header(Record& record) const;

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  std::unique_ptr<pcap, void (*)(pcap*)> pcap_;
  int link_type_ = 0;
  uint64_t frames_ = 0;
  uint64_t start_ = 0;
  std::string warning_;
};

}  // namespace uroce::explain
