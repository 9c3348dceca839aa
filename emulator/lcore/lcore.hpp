// One polling thread: its share of the port, its QPs, and the loop that joins them.
// lcore.cpp has the loop, receive.cpp the way in, transmit.cpp the way out, and hooks.cpp the
// faults and observers on both.
#pragma once

#include <memory>

#include "dpdk/clock.hpp"
#include "dpdk/frame_ring.hpp"
#include "dpdk/port.hpp"
#include "emulator/faults/matcher.hpp"
#include "emulator/lcore/reporter.hpp"
#include "nic/port_state.hpp"
#include "nic/qp_directory.hpp"
#include "transport/engine.hpp"
#include "transport/wire/icrc_slips.hpp"

namespace uroce::emulator {

// What all lcores share.
struct Fabric {
  dpdk::Pool& pool;
  dpdk::Port* port;  // Null on a loopback device.
  bool busy_poll;
  std::deque<Mailbox> mailboxes{};
  QpDirectory directory{};
  ControlBell control{};
  std::shared_ptr<transport::PeerWindows> windows{};
  std::atomic<bool> running = true;
};

// A client's doorbells.
class WorkSource {
 public:
  virtual ~WorkSource() = default;

  // Passes on the doorbells that were rung, and returns true if there were any.
  virtual bool poll(transport::Engine& engine) = 0;
  // While the lcore is asleep, ringing must also write to wake_fd().
  virtual void set_asleep(bool asleep) = 0;
  virtual int wake_fd() const = 0;
};

// A frame, as an observer sees it. One that loops back is shown once.
struct FrameEvent {
  Direction direction;
  bool looped;
  Bytes frame;
  Party party;
  std::optional<Party> sender;             // Of a frame that looped back and came in.
  const std::optional<Incident>& verdict;  // Why it was refused.
  const Verdict& fault;                    // The scripted fault that it met, on its way out or in.
};

// Called on each lcore that it was added to. It must not block.
class FrameObserver {
 public:
  virtual ~FrameObserver() = default;
  virtual void on_frame(const FrameEvent& event) = 0;
};

struct PortCounters {
  uint64_t rx_frames = 0;
  uint64_t rx_bytes = 0;
  uint64_t tx_frames = 0;
  uint64_t tx_bytes = 0;
  uint64_t looped_frames = 0;
  uint64_t looped_bytes = 0;
  uint64_t handed_over = 0;
  uint64_t tx_pauses = 0;
  uint64_t sleeps = 0;

  template <class Visit>
  static void each(Visit visit) {
    visit("rx_frames", &PortCounters::rx_frames);
    visit("rx_frame_bytes", &PortCounters::rx_bytes);
    visit("tx_frames", &PortCounters::tx_frames);
    visit("tx_frame_bytes", &PortCounters::tx_bytes);
    visit("looped_frames", &PortCounters::looped_frames);
    visit("looped_bytes", &PortCounters::looped_bytes);
    visit("handed_over", &PortCounters::handed_over);
    visit("tx_pauses", &PortCounters::tx_pauses);
    visit("sleeps", &PortCounters::sleeps);
  }
};

class Lcore final : transport::Outlet {
 public:
  // The most that one lcore holds in its rings and caches.
  static constexpr unsigned buffers_needed = 3072;

  Lcore(Fabric& fabric, unsigned index);

  // Returns once the fabric stops running.
  void run();

  // The rest is for tasks.
  transport::Engine& engine() { return engine_; }
  const PortCounters& counters() const { return counters_; }
  const ReasonCounts& reasons() const { return reporter_.counts(); }
  void set_port(const PortState& state);
  void start_receiving() { receiving_ = true; }
  void add(WorkSource& source);
  void remove(WorkSource& source);
  // Sends a frame that the control thread made, or counts it as dropped.
  void send_frame(Bytes frame, wire::Reach reach, const Owner& owner);

  void set_faults(const FaultRules& rules);
  void fail_qp(transport::Endpoint& endpoint, const Refusal& why, std::optional<PacketId> packet);
  void add(FrameObserver& observer);
  void remove(FrameObserver& observer);
  // Takes back a CM frame whose owner the control thread has found.
  void readmit(const Parcel& parcel);

 private:
  enum class Disposal { release, neighbours, cm };
  enum class Fate { passes, dropped, held };

  // A frame that a fault keeps back. For one going out, the parcel's `from` is where it goes.
  struct Held {
    Parcel parcel{};
    Direction direction{};
    Time until{};
    std::optional<Qpn> overtaken_by{};
  };
  static constexpr size_t max_held = 1024;

  bool pass();
  bool run_tasks();
  bool poll_sources();
  void rest();
  void watch_port(bool wanted);
  bool has_mail();
  void ring_bells();

  size_t receive_all();
  size_t receive_looped();
  bool can_hand_over();
  void accept_all(std::span<const dpdk::Buffer> frames, wire::Reach from);
  void accept(const Parcel& parcel, bool handed_over);
  Disposal process(const Parcel& parcel, const wire::Packet& packet, const Verdict& parsed,
                   const Refusal* forced);
  void dispose(const Parcel& parcel, Disposal disposal);
  bool hand_over(const Parcel& parcel, const wire::Packet& packet);
  void to_lcore(unsigned lcore, const Parcel& parcel);
  template <class ControlQueue>
  void to_control(ControlQueue& queue, const Parcel& parcel, const char* name);
  void refuse(const Refusal& refusal, const wire::Packet& packet);

  uint8_t* take_buffer(wire::Reach reach) override;
  void send(std::span<const transport::Frame> frames) override;
  void discard(const transport::Frame& frame) override;
  void report(const Incident& incident) override;
  void report_full(const char* queue, const Owner& owner = {});
  bool has_room(wire::Reach reach) const;
  void unreserve(wire::Reach reach);
  void enqueue(const dpdk::Buffer& frame, wire::Reach reach);
  size_t transmit();
  bool link_is_down() const;
  size_t push_out(std::span<const dpdk::Buffer> frames);
  bool drop_refused();
  void drop_unsendable();

  void update_hooked() { hooked_ = !faults_.empty() || !observers_.empty(); }
  void hook_outgoing(const dpdk::Buffer& frame, wire::Reach reach, const Party& party);
  void hook_incoming(Parcel parcel, const wire::Packet& packet, const Verdict& parsed);
  Fate apply_faults(Held frame, const wire::Packet& packet, const Party& party,
                    const Refusal*& forced);
  dpdk::Buffer copy_with_sender(const dpdk::Buffer& frame);
  void hold(const Held& frame);
  void let_overtaken_go(Direction direction, Qpn qpn);
  size_t release_held();
  void observe(const FrameEvent& event);

  Fabric& fabric_;
  const unsigned index_;
  const unsigned lcores_;
  const bool has_queue_;
  dpdk::Link* const link_;
  Mailbox& mailbox_;
  PortState port_;
  transport::Engine engine_{*this, fabric_.windows, index_};
  std::vector<WorkSource*> sources_;
  Reporter reporter_{mailbox_};
  wire::SlipFinder slips_;
  PortCounters counters_;

  dpdk::FrameRing tx_ring_{512};
  dpdk::FrameRing loop_ring_{256};
  std::array<dpdk::Buffer, dpdk::Pool::max_burst> arrived_;
  std::array<Bytes, dpdk::Pool::max_burst> views_;
  wire::Packet packet_;                   // The last accepted,
  transport::Endpoint* train_ = nullptr;  // and its QP, if that would take a train of them.
  std::vector<dpdk::Buffer> in_use_;      // Received frames that staged copies may point into.
  std::vector<uint8_t*> spare_;

  bool hooked_ = false;
  FaultMatcher faults_;
  std::vector<FrameObserver*> observers_;
  std::vector<Held> held_;
  Time next_release_ = never;
  Refusal forced_;
  std::optional<Incident> verdict_;  // The first incident of the frame in the hook.

  dpdk::Clock clock_;
  Time now_{};
  Time last_work_{};
  Time tx_stuck_since_ = never;
  uint32_t lcores_to_wake_ = 0;
  bool wake_control_ = false;
  bool paused_ = false;  // In this pass, something waited for room.
  bool heard_since_port_state_ = false;
  int port_fd_ = -1;  // To sleep on.
  bool watches_port_ = false;
  bool can_sleep_ = true;
  bool receiving_ = false;
};

}  // namespace uroce::emulator
