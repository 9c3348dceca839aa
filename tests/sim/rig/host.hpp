// A real Engine with everything around it faked: a port, a program's memory, and its queues.
// The unit tests, the simulator and the fuzzers all drive the transport through this.
#pragma once

#include <deque>
#include <utility>

#include "tests/sim/rig/queues.hpp"
#include "transport/engine.hpp"

namespace uroce::rig {

constexpr Access all_rights = rights::local_write | rights::remote | rights::bind;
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
class Host : public transport::Outlet {
 public:
  static constexpr size_t unlimited = ~size_t{0};

  // Hosts that share `windows` stand for the lcores of one device.
  Host(unsigned host_number, size_t memory_bytes,
       std::shared_ptr<transport::PeerWindows> windows = std::make_shared<transport::PeerWindows>(),
       unsigned lcore = 0, const transport::Tuning& tuning = {});

  // Registers memory under its own address. With no `space`, it is this host's `memory`.
  mr::Region& add_region(uint64_t address, uint64_t length, Access access = all_rights,
                         mr::Memory* space = nullptr);
  mr::MemoryWindow& add_window(mr::MemoryWindow::Type type);
  Qp& add_qp(const QpOptions& options = {});

  // Modify QP, with the attributes that each step needs, from RESET up to `state`.
  void bring_up(Qp& qp, const qp::Attributes& attributes, const wire::Path& path,
                QpState state = QpState::rts);
  // One step of Modify QP, which must be allowed.
  void move(Qp& qp, QpState state, uint32_t mask = 0, const qp::Attributes& attributes = {},
            const wire::Path& path = {});
  uint64_t post(Qp& qp, const Wr& wr);

  // One pass of the engine. What it sends is added to `sent`.
  void pass(Time now, std::span<const Buffer> frames = {}, const Refusal* forced = nullptr);
  std::vector<Buffer> take_sent() { return std::exchange(sent, {}); }

  uint8_t* take_buffer(wire::Reach reach) override;
  void send(std::span<const transport::Frame> frames) override;
  void discard(const transport::Frame& frame) override { take_back(frame.draft.data); }
  void report(const Incident& incident) override { incidents.push_back(incident); }

  const unsigned number;
  FakeMemory memory;
  mr::KeyTable keys;
  transport::AddressBook addresses;
  transport::Engine engine;

  size_t room = unlimited;  // Buffers that can be out at once.
  bool takes_trains = true;
  size_t followers = 0;  // Frames that trains have taken.
  std::vector<Buffer> sent;
  std::vector<Incident> incidents;

 private:
  using FrameBuffer = std::array<uint8_t, limits::frame_bytes>;

  Rkey new_key() { return Rkey{(number << 16 | ++keys_made_) << 8}; }
  void take_back(const uint8_t* data);

  uint32_t keys_made_ = 0;
  std::deque<mr::Region> regions_;
  std::deque<mr::MemoryWindow> windows_;
  std::deque<Qp> qps_;
  std::vector<std::unique_ptr<FrameBuffer>> free_;
  std::deque<std::unique_ptr<FrameBuffer>> lent_;
};

}  // namespace uroce::rig
