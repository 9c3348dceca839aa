#include "tests/sim/workload.hpp"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;
using enum WrOpcode;

constexpr uint32_t shared_receive_bytes = 1500;

bool overlap(const Op& a, const Op& b) {
  return a.wr.address < b.wr.address + b.length && b.wr.address < a.wr.address + a.length;
}

class Planner {
 public:
  Planner(Side& side, const Weather& weather, Random& random)
      : side_(side), peer_(*side.peer), weather_(weather), random_(random) {}

  void plan_reliable(bool flawed);
  void plan_unreliable();

 private:
  static uint64_t allocate(Node& node, uint32_t length);
  std::vector<Sge> scatter(Node& node, uint32_t length, bool fresh);
  uint32_t choose_length(uint32_t most);
  Op make_op(WrOpcode opcode, uint32_t length);
  Op make_reliable_op();
  void add_receive(uint32_t length, Time due);
  void spoil(Op& op);
  void order_around_reads();
  void schedule();

  Side& side_;
  Side& peer_;
  const Weather& weather_;
  Random& random_;
  uint64_t target_ = 0;  // Where this side's Writes, Reads and atomics meet, on the peer.
  uint32_t target_bytes_ = 0;
};

// Neighbours sometimes touch, so that their copies merge.
uint64_t Planner::allocate(Node& node, uint32_t length) {
  const uint64_t address = node.used;
  node.used += (length + 7) / 8 * 8;
  return address;
}

// With `fresh` the bytes are for writing to. Otherwise they come from the source area.
std::vector<Sge> Planner::scatter(Node& node, uint32_t length, bool fresh) {
  std::vector<Sge> sges(random_.percent(60) ? 1 : random_.between(length != 0, rig::max_sges));
  for (Sge& sge : sges) {
    const uint32_t piece = &sge == &sges.back() ? length : random_.below(length + 1);
    const uint64_t address = fresh
                                 ? allocate(node, piece)
                                 : layout::source + random_.below(layout::source_bytes - piece + 1);
    sge = {address, piece, node.key};
    length -= piece;
  }
  return sges;
}

uint32_t Planner::choose_length(uint32_t most) {
  const uint32_t mtu = side_.attributes.mtu;
  const uint32_t kind = side_.link->bulk && random_.percent(70) ? 99 : random_.below(100);
  const uint32_t length = kind < 40   ? random_.below(65)
                          : kind < 70 ? random_.between(1, 3) * mtu + random_.below(3) - 1
                          : kind < 90 ? random_.below(4 * mtu)
                                      : random_.below(most + 1);
  return std::min(length, most);
}

Op Planner::make_op(WrOpcode opcode, uint32_t length) {
  Op op{.wr = {.opcode = opcode, .rkey = peer_.node->key}, .length = length};
  op.wr.immediate = static_cast<uint32_t>(side_.ops.size());
  if (random_.percent(35)) op.wr.flags = 0;
  const bool inlined = length <= rig::max_inline && !op.fetches() && random_.percent(30);
  if (inlined || opcode == atomic_write) {
    op.wr.flags |= send_flag::inlined;
    op.wr.bytes = rig::pattern(length, random_.next());
  } else {
    op.wr.sges = scatter(*side_.node, length, op.fetches());
  }
  return op;
}

Op Planner::make_reliable_op() {
  const WrOpcode opcode =
      random_.pick({write, write, write, write_immediate, send, send, send_immediate, read, read,
                    read, fetch_add, fetch_add, compare_swap, atomic_write, bind_window, flush});
  if (opcode == flush) {
    const wire::Feth feth{random_.between(1, 3),
                          random_.percent(10) ? wire::Feth::whole_region : wire::Feth::range};
    return {.wr = {.opcode = flush,
                   .address = target_,
                   .rkey = peer_.node->key,
                   .feth = feth,
                   .flush_length = target_bytes_},
            .length = target_bytes_};
  }
  if (opcode == bind_window) {
    const Rkey window = side_.node->host.add_window(mr::MemoryWindow::Type::one).key;
    Op op = make_op(opcode, 0);
    op.wr.bind = {layout::source, 64, side_.node->key, window, window, rights::remote_read};
    return op;
  }
  if (opcode == fetch_add || opcode == compare_swap || opcode == atomic_write) {
    Op op = make_op(opcode, 8);
    op.counts = opcode == fetch_add && random_.percent(50);
    op.wr.address = op.counts ? layout::counter : target_ + 8 * random_.below(4);
    // A few small values, so that comparisons often succeed.
    op.wr.compare_add = op.counts ? 1 : random_.between(1, 3);
    op.wr.swap = random_.between(1, 3);
    if (opcode == atomic_write) store(op.wr.bytes.data(), op.wr.swap);
    return op;
  }
  const bool fits_srq = (opcode == send || opcode == send_immediate) && peer_.inbox != &peer_.own;
  Op op = make_op(opcode, choose_length(fits_srq ? shared_receive_bytes : target_bytes_));
  if (!op.is_send()) op.wr.address = target_ + random_.below(target_bytes_ - op.length + 1);
  if (random_.percent(5)) op.wr.flags |= send_flag::fence;
  return op;
}

void Planner::add_receive(uint32_t length, Time due) {
  if (peer_.inbox != &peer_.own) length = shared_receive_bytes;
  peer_.inbox->receives.push_back({scatter(*peer_.node, length, true), due});
}

// Gives the op a flaw, if the one that is drawn suits it. Its receive is the latest one.
void Planner::spoil(Op& op) {
  using enum Flaw;
  const Flaw flaw =
      random_.pick({bad_lkey, bad_rkey, out_of_bounds, short_receive, local_fault, remote_fault});
  if (op.length == 0 || op.counts || op.is(flush)) return;
  const uint32_t reachable = random_.below(std::min<uint64_t>(op.length, 4000)) / 8 * 8;
  const uint64_t over_the_edge = layout::hole - reachable;
  if (flaw == bad_lkey || flaw == local_fault) {
    if (op.wr.sges.empty()) return;
    const Rkey key = flaw == bad_lkey ? Rkey{1} : side_.node->key;
    op.wr.sges = std::vector<Sge>{{over_the_edge, op.length, key}};
  } else if (op.is_send()) {
    if (peer_.inbox != &peer_.own || (flaw != short_receive && flaw != remote_fault)) return;
    peer_.own.receives.back().sges =
        flaw == short_receive ? scatter(*peer_.node, random_.below(op.length), true)
                              : std::vector<Sge>{{over_the_edge, op.length, peer_.node->key}};
  } else if (flaw == bad_rkey) {
    op.wr.rkey = Rkey{1};
  } else if (flaw == out_of_bounds) {
    op.wr.address = ~uint64_t{7};
  } else if (flaw == remote_fault) {
    op.wr.address = over_the_edge;
  } else {
    return;
  }
  op.flaw = flaw;
}

// A Read may see a later Write unless that is fenced. With fences, the result is as if the ops
// ran one by one, which is what the model does.
void Planner::order_around_reads() {
  std::vector<const Op*> unfenced_reads;
  for (Op& op : side_.ops) {
    if (op.is(read)) unfenced_reads.push_back(&op);
    if (!op.is_write() && !op.is_atomic()) continue;
    if (std::ranges::any_of(unfenced_reads, [&](const Op* other) { return overlap(op, *other); })) {
      op.wr.flags |= send_flag::fence;
      unfenced_reads.clear();
    }
    for (Op* earlier = side_.ops.data(); earlier != &op; ++earlier) {
      earlier->overwritten |= overlap(op, *earlier);
    }
  }
}

// Ops come in batches. The last is signalled, and often comes after the faults have stopped.
void Planner::schedule() {
  const auto longest_gap = random_.pick<Duration>({0us, 100us, 2ms, 30ms});
  Time due{};
  for (Op& op : side_.ops) {
    if (random_.percent(25)) due += random_.up_to(longest_gap);
    op.due = due;
  }
  if (side_.ops.empty()) return;
  side_.ops.back().wr.flags |= send_flag::signaled;
  if (random_.percent(50)) side_.ops.back().due = std::max(due, weather_.quiet_at());
}

void Planner::plan_reliable(bool flawed) {
  const bool bulk = side_.link->bulk;
  target_bytes_ = bulk ? 60000 : random_.pick<uint32_t>({64, 3000, 3000, 20000, 80000});
  target_ = allocate(*peer_.node, target_bytes_);
  const uint32_t count = random_.below(bulk ? 10 : random_.pick({4, 16, 16, 40}));
  const uint32_t spoil_from = flawed ? random_.below(count + 1) : count;
  const Duration lateness =
      random_.percent(40) ? 6 * qp::rnr_delay(peer_.attributes.min_rnr_timer) : Duration::zero();
  Time receive_due{};
  for (uint32_t i = 0; i < count; ++i) {
    Op op = make_reliable_op();
    if (op.takes_receive()) {
      if (random_.percent(30)) receive_due += random_.up_to(lateness);
      const uint32_t slack = random_.pick<uint32_t>({0, 0, 1, 100});
      add_receive(op.is_send() ? op.length + slack : slack, receive_due);
    }
    if (side_.link->is_xrc)
      op.wr.srq = op.takes_receive() || random_.percent(50) ? rig::given_srq : rig::own_srq;
    if (flawed && i >= spoil_from) spoil(op);
    flawed &= op.flaw == Flaw::none;
    side_.ops.push_back(std::move(op));
  }
  if (random_.percent(50)) add_receive(8, receive_due);  // One that only a flush completes.
  order_around_reads();
  schedule();
}

// Each message carries its index, as any may be lost, and has a receive for each copy of it.
void Planner::plan_unreliable() {
  const bool datagrams = side_.link->type == QpType::ud;
  const uint32_t most = datagrams ? side_.attributes.mtu : 3 * side_.attributes.mtu;
  const uint32_t handle = raw(side_.qp->qpn());
  for (uint32_t left = random_.below(10); left != 0; --left) {
    const bool writes = !datagrams && random_.percent(50);
    Op op = make_op(writes ? write_immediate : send_immediate, choose_length(most));
    if (writes) op.wr.address = allocate(*peer_.node, op.length);
    op.wr.datagram = {raw(peer_.qp->qpn()), rig::default_qkey, 0, handle};
    side_.ops.push_back(std::move(op));
    for (unsigned copy = 0; copy < weather_.most_copies; ++copy)
      add_receive(most + wire::grh_bytes, Time{});
  }
  schedule();
}

}  // namespace

void plan_work(Side& side, bool flawed, const Weather& weather, Random& random) {
  Planner planner(side, weather, random);
  if (side.link->type == QpType::rc) return planner.plan_reliable(flawed);
  planner.plan_unreliable();
}

}  // namespace uroce::sim
