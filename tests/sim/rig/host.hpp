// A real Engine with everything around it faked: a port, a program's memory, and its queues.
// Tests of the transport alone drive it through this. Those of a whole NIC use a Station.
#pragma once

#include <deque>
#include <utility>

#include "tests/sim/rig/program.hpp"

namespace uroce::rig {

constexpr uint32_t default_qkey = 0x11111111;

// Those of rxe's measured responder, and of a patient requester.
constexpr qp::Attributes default_attributes{.access = rights::remote,
                                            .qkey = default_qkey,
                                            .mtu = 1024,
                                            .rq_psn = Psn(100),
                                            .sq_psn = Psn(100),
                                            .timeout = 14,
                                            .retry_count = 7,
                                            .rnr_retry = 7,
                                            .min_rnr_timer = 12,
                                            .max_rd_atomic = 4,
                                            .max_dest_rd_atomic = 4};

// Hosts are numbered from 1, and the number gives the addresses.
Mac mac_of(unsigned host);
Ip ip_of(unsigned host, bool ipv6 = false);
wire::Path path_between(unsigned from, unsigned to, bool ipv6 = false);

Buffer make_frame(const wire::Path& path, const wire::Headers& headers, Bytes payload = {});
// Throws unless the frame is well-formed and has the right ICRC. The result points into it.
wire::Packet parse_sound(Bytes frame);

// It throws std::logic_error when the engine breaks a rule of the Outlet.
class Host : public Program, public transport::Outlet {
 public:
  static constexpr size_t unlimited = ~size_t{0};

  // Hosts that share `windows` stand for the lcores of one device.
  Host(unsigned host_number, size_t memory_bytes,
       std::shared_ptr<transport::PeerWindows> windows = std::make_shared<transport::PeerWindows>(),
       unsigned lcore = 0, const transport::Tuning& tuning = {});

  // One pass of the engine. What it sends is added to `sent`.
  void pass(Time now, std::span<const Buffer> frames = {}, const Refusal* forced = nullptr);
  std::vector<Buffer> take_sent() { return std::exchange(sent, {}); }

  uint8_t* take_buffer(const transport::QpContext& sender, wire::Reach reach,
                       size_t payload_bytes) override;
  void send(std::span<const transport::Frame> frames) override;
  void discard(const transport::Frame& frame) override { take_back(frame.draft.data); }
  void report(const Incident& incident) override { incidents.push_back(incident); }

  transport::Engine engine;

  size_t room = unlimited;  // Buffers that can be out at once.
  bool takes_trains = true;
  size_t followers = 0;  // Frames that trains have taken.
  std::vector<Buffer> sent;
  std::vector<Incident> incidents;

 private:
  using FrameBuffer = std::array<uint8_t, limits::frame_bytes>;

  transport::Engine& engine_for(Qpn /*qpn*/) override { return engine; }
  void take_back(const uint8_t* data);

  std::vector<std::unique_ptr<FrameBuffer>> free_;
  std::deque<std::unique_ptr<FrameBuffer>> lent_;
};

}  // namespace uroce::rig
