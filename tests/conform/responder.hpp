// An RC responder over IPv4 with a switch for each of many bugs, and for each of the ways in which
// correct responders differ. It shares no code with uroce's, not even the parser or the ICRC.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace planted {

using Frame = std::vector<uint8_t>;

// It is 10.0.0.2, and answers to QP 0x22.
constexpr uint32_t own_ip = 0x0a000002;
constexpr uint32_t own_qpn = 0x11;
constexpr uint32_t requester_qpn = 0x22;
constexpr uint64_t region_address = 0x7f0010000000;
constexpr uint32_t region_key = 0x1234;
constexpr unsigned depth = 4;
constexpr unsigned receives = 24;  // After each reset, each of three MTUs.

class Responder {
 public:
  Responder(std::set<std::string> switches, size_t region_bytes, uint32_t mtu, uint32_t psn);

  void reset(uint32_t psn);
  void receive(const Frame& frame);
  // Called when no more frames are waiting.
  std::vector<Frame> take_answers();
  // A valid frame for the requester.
  Frame answer_frame(uint8_t opcode, uint32_t psn, const Frame& rest, unsigned pad = 0) const;
  bool has(const char* name) const { return switches_.contains(name); }

  unsigned malformed = 0;  // Frames that no correct requester sends.

 private:
  struct Packet {
    bool is_send() const { return opcode <= 0x05; }
    bool is_write() const { return opcode >= 0x06 && opcode <= 0x0b; }
    bool is_read() const { return opcode == 0x0c; }
    bool is_atomic() const { return opcode == 0x13 || opcode == 0x14; }
    // Of a Send or Write: 0 FIRST, 1 MIDDLE, 2 and 3 LAST, 4 and 5 ONLY.
    int place() const { return opcode % 6; }
    bool is_first() const { return opcode > 0x0b || place() == 0 || place() >= 4; }
    bool is_last() const { return opcode > 0x0b || place() >= 2; }
    bool has_immediate() const { return opcode <= 0x0b && (place() == 3 || place() == 5); }

    uint8_t opcode = 0;
    bool asks = false;
    uint32_t psn = 0;
    unsigned pad = 0;
    uint64_t address = 0;
    uint32_t key = 0;
    uint32_t length = 0;
    uint64_t operand = 0;
    uint64_t compare = 0;
    Frame payload;
  };
  struct Saved {
    uint32_t psn;
    uint32_t packets;
    uint64_t value;
  };

  void answer_arp(const Frame& frame);
  std::optional<Packet> screen(const Frame& frame);
  std::optional<Packet> parse(const Frame& bth);
  void sequence(const Packet& packet);
  void on_duplicate(const Packet& packet);
  void on_early(const Packet& packet);
  // These return the syndrome of a NAK, or 0.
  uint8_t check_form(const Packet& packet) const;
  uint8_t check_access(const Packet& packet) const;
  uint8_t serve(const Packet& packet);

  void place(const Packet& packet);
  void answer_read(const Packet& packet, bool is_resumed);
  uint64_t apply_atomic(const Packet& packet);
  void answer_atomic(uint32_t psn, uint64_t value);
  void acknowledge(uint32_t psn, uint8_t syndrome = 0);
  void save(const Saved& saved);
  void advance(uint32_t count);
  Frame aeth(uint8_t syndrome) const;
  uint8_t& byte_at(uint64_t address);
  uint32_t packets_for(uint32_t length) const { return length == 0 ? 1 : (length - 1) / mtu_ + 1; }

  const std::set<std::string> switches_;
  const uint32_t mtu_;
  Frame memory_;
  Frame last_request_;
  std::vector<Frame> answers_;
  bool ends_in_ack_ = false;

  uint32_t expected_ = 0;
  uint32_t msn_ = 0;
  unsigned receives_left_ = 0;
  bool has_told_ = false;
  bool was_not_ready_ = false;
  bool owes_nak_ = false;
  bool is_halted_ = false;
  std::optional<Packet> opening_;  // The first packet of the open message.
  uint32_t received_ = 0;
  std::deque<Saved> saved_;
  std::map<uint32_t, Packet> kept_;
};

}  // namespace planted
