// What one seed stands for: hosts, the QPs that join them, the work that their programs will
// post, and the faults that they will meet. Each part also records how far the run has come.
#pragma once

#include <set>

#include "tests/sim/network.hpp"
#include "tests/sim/rig/pager.hpp"
#include "tests/sim/rig/station.hpp"

namespace uroce::sim {

// Each host's memory starts like this. Buffers and targets are handed out after it.
namespace layout {
constexpr uint64_t counter = 0;  // A word that all QPs add to.
constexpr uint64_t cliff = 64;   // Transfers that start here run into the hole.
constexpr uint64_t hole = 4096;
constexpr uint64_t source = 8192;  // Never written.
constexpr uint32_t source_bytes = 96 * 1024;
}  // namespace layout

// A mistake that a program makes on purpose. A link has at most one.
enum class Flaw : uint8_t {
  none,
  bad_lkey,
  bad_rkey,
  out_of_bounds,
  short_receive,
  local_fault,
  remote_fault,
};

struct Op {
  rig::Wr wr;
  uint32_t length = 0;
  Time due{};
  Flaw flaw = Flaw::none;
  bool counts = false;       // It adds one to the peer's counter.
  bool overwritten = false;  // A later op changes some of the bytes that it writes.

  uint64_t harm_before = 0;  // The link's, when it was posted.
  unsigned arrivals = 0;

  bool is(WrOpcode opcode) const { return wr.opcode == opcode; }
  bool is_send() const { return is(WrOpcode::send) || is(WrOpcode::send_immediate); }
  bool is_atomic() const { return is(WrOpcode::fetch_add) || is(WrOpcode::compare_swap); }
  bool is_write() const {
    return is(WrOpcode::write) || is(WrOpcode::write_immediate) || is(WrOpcode::atomic_write);
  }
  bool fetches() const { return is(WrOpcode::read) || is_atomic(); }
  bool takes_receive() const { return is_send() || is(WrOpcode::write_immediate); }
};

struct Receive {
  std::vector<Sge> sges;
  Time due{};
  bool completed = false;
};

// The receives of one QP, or of an SRQ. A receive's wr_id is its index.
struct Inbox {
  rig::Rq* queue = nullptr;
  std::vector<Receive> receives{};
  size_t posted = 0;
};

struct Link;
struct Side;

struct Node {
  Node(unsigned number, rig::Machine& machine, const rig::StationOptions& options)
      : host(number, 0, machine, options), tuning(options.tuning) {}

  rig::Station host;
  rig::Pager pager{host};
  bool is_on_demand = false;
  transport::Tuning tuning;
  std::vector<Side*> sides;  // In the order of their QPNs.
  Rkey key{};                // Of all its memory.
  uint64_t used = layout::source + layout::source_bytes;
  rig::Rq srq{31};
  Inbox shared{&srq};
  size_t burst = 0;      // The most frames that its wires take from the network at once.
  bool scarce = false;   // Its machine's pool of frame buffers is often empty.
  bool clogged = false;  // Its wires often take few frames, or none.

  uint64_t drops_charged = 0;      // Those that its links have been charged with.
  uint64_t taken_before_down = 0;  // Packets, by its QPs.
};

// One QP, and the program behind it. An op's wr_id is its index.
struct Side {
  Link* link = nullptr;
  Side* peer = nullptr;
  Node* node = nullptr;
  rig::Qp* qp = nullptr;
  qp::Attributes attributes{};
  bool is_active = false;  // It sends the REQ, if its link uses the CM.
  std::vector<Op> ops;
  Inbox own;
  Inbox* inbox = nullptr;

  std::optional<wire::Path> path;  // Once the search for it has ended.
  size_t posted = 0;
  size_t completed = 0;
  size_t matched = 0;  // The peer's ops up to here have had their receive completions.
  std::optional<uint64_t> last_receive;
  bool open = false;    // Its program may post: the QP has reached RTS, or never will.
  bool failed = false;  // A send has completed with an error.
  bool destroyed = false;

  bool is_down() const { return destroyed || qp->state() == QpState::error; }
};

struct Link {
  QpType type = QpType::rc;
  std::array<Side, 2> sides;
  bool is_xrc = false;   // Then only the first side sends, and `type` is RC.
  bool bulk = false;     // Its messages are long enough to fill the windows.
  bool uses_cm = false;  // Otherwise its programs swap their numbers by themselves.
  bool ipv6 = false;

  uint64_t harm = 0;  // Frames that were lost, duplicated or delayed.
  bool saw_rnr = false;
  bool cut = false;  // A program or a fault ended it while it was in use.
  bool has_no_path = false;
  std::set<WcStatus> forced;  // What scripted NAKs have told its requesters.

  bool loops() const { return sides[0].node == sides[1].node; }
};

// Throws std::logic_error, which names the QP, unless the promise holds.
void require(bool holds, const Side& side, const char* promise);

// Something that happens in mid-transfer: to a QP, to the port or the pages of its node, or to all
// faults.
struct Action {
  enum class Kind : uint8_t {
    pause,
    resume,
    fail,
    destroy,
    port_down,
    port_up,
    evict,
    clear_faults
  };

  Kind kind;
  Side* side;
};

struct Scenario {
  explicit Scenario(Random& random);

  // A sum over all NICs, of a reason or a port counter.
  template <class What>
  uint64_t count(What what) {
    uint64_t sum = 0;
    for (Node& node : nodes) sum += node.host.count(what);
    return sum;
  }

  bool on_switch;  // One machine has all the NICs. Otherwise each has its own, on the network.
  Weather weather;
  Duration tick{};  // The time between two passes of a busy host.
  bool is_observed;
  std::vector<nic::FaultAction> faults;  // One for each scripted fault.
  std::deque<rig::Machine> machines;
  std::deque<Node> nodes;
  std::deque<Link> links;
  std::multimap<Time, Action> actions;

  uint64_t agents_overflows = 0;  // Frames for which an agent had no room.
};

}  // namespace uroce::sim
