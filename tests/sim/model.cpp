#include "tests/sim/model.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace uroce::sim {
namespace {

using rig::Buffer;

[[noreturn]] void broken(const Side& side, const std::string& what) {
  throw std::logic_error(fmt::format("qp {:#x}: {}", raw(side.qp->qpn()), what));
}

void require(bool holds, const Side& side, const char* promise, uint64_t wr_id) {
  if (!holds) broken(side, fmt::format("wr {}: expected that {}", wr_id, promise));
}

Buffer gather(const Side& side, std::span<const Sge> sges) {
  Buffer bytes;
  for (const Sge& sge : sges) {
    const uint8_t* from = side.node->host.memory.bytes.data() + sge.address;
    bytes.insert(bytes.end(), from, from + sge.length);
  }
  return bytes;
}

Buffer payload_of(const Side& side, const Op& op) {
  return op.wr.sges.empty() ? op.wr.bytes : gather(side, op.wr.sges);
}

bool has_landed(const Side& writer, const Op& op) {
  return op.overwritten ||
         writer.peer->node->host.memory.get(op.wr.address, op.length) == payload_of(writer, op);
}

// A Flush covers all that its side writes to.
bool has_persisted(const Side& side, size_t flush) {
  return std::ranges::any_of(side.peer->node->pager.persisted, [&](const auto& file) {
    return file.qpn == side.peer->qp->qpn() &&
           std::all_of(side.ops.begin(), side.ops.begin() + flush, [&](const Op& op) {
             if (!op.is_write() || op.overwritten) return true;
             const Buffer written = payload_of(side, op);
             return std::equal(written.begin(), written.end(),
                               file.bytes.begin() + (op.wr.address - file.start));
           });
  });
}

bool is_signaled(const Side& side, const Op& op) {
  return side.qp->endpoint.qp.signal_all || (op.wr.flags & send_flag::signaled) != 0;
}

WcStatus status_for(Flaw flaw) {
  switch (flaw) {
    case Flaw::none: return WcStatus::success;
    case Flaw::bad_lkey:
    case Flaw::local_fault: return WcStatus::local_protection;
    case Flaw::bad_rkey:
    case Flaw::out_of_bounds: return WcStatus::remote_access;
    case Flaw::short_receive: return WcStatus::remote_invalid_request;
    default: return WcStatus::remote_operation;
  }
}

bool has_posted_flaw(const Side& side) {
  return std::any_of(side.ops.begin(), side.ops.begin() + side.posted,
                     [](const Op& op) { return op.flaw != Flaw::none; });
}

// Whether the faults so far explain why `op` is the first of its QP to fail, with this status.
bool is_explained(const Side& side, const Op& op, WcStatus status) {
  const Link& link = *side.link;
  if (status == status_for(op.flaw) || link.forced.contains(status)) return true;
  // An on-demand region finds the hole before it copies.
  if (op.flaw == Flaw::remote_fault && side.peer->node->is_on_demand && !op.is_send() &&
      status == WcStatus::remote_access) {
    return true;
  }
  if (status == WcStatus::flushed)
    return link.cut || has_posted_flaw(*side.peer) || !link.forced.empty();
  if (status == WcStatus::rnr_retry_exceeded) return link.saw_rnr && side.attributes.rnr_retry != 7;
  if (status != WcStatus::retry_exceeded) return false;
  if (side.peer->is_down() && (link.harm != 0 || link.cut || side.peer->failed)) return true;
  // Each try must have met a fault of its own. One may have been cut short by an older fault.
  return link.harm != 0 && link.harm - op.harm_before >= side.attributes.retry_count;
}

// A bad lkey or a fault in fetching shows only after later requests have gone out. Other flaws stop
// them.
bool stops_later_ops(const Op& op) {
  const bool late =
      op.flaw == Flaw::bad_lkey || op.flaw == Flaw::local_fault || op.flaw == Flaw::remote_fault;
  return op.flaw != Flaw::none && !(late && op.fetches());
}

size_t kept_packets(Node& node) {
  size_t sum = 0;
  for (unsigned i = 0; i < node.host.nic.pipeline_count(); ++i)
    sum += node.host.nic.pipeline(i).engine().kept_packets();
  return sum;
}

[[noreturn]] void broken(const Node& node, const std::string& what) {
  throw std::logic_error(fmt::format("host {}: {}", node.host.number, what));
}

}  // namespace

Model::Model(Scenario& scenario) : scenario_(scenario) {
  for (const Node& node : scenario.nodes) {
    shadows_.push_back({node.host.memory.bytes,
                        {{layout::counter, 8}, {layout::cliff, layout::hole - layout::cliff}}});
  }
}

void Model::on_send_completion(Side& side, const Completion& completion, Time now) {
  const uint64_t id = completion.wr_id;
  require(id >= side.completed && id < side.posted, side, "it completes once, and in order", id);
  require(completion.qpn == side.qp->qpn(), side, "its completion names its QP", id);
  while (side.completed < id) {
    require(!side.failed && !is_signaled(side, side.ops[side.completed]), side,
            "it gets a completion", side.completed);
    succeed(side);
  }
  // A NAK may spend one retry. Probes and repeated repairs spend none, so the rest are timeouts.
  const Duration patience = side.attributes.retry_count * ib_timeout(side.attributes.timeout);
  require(completion.status != WcStatus::retry_exceeded || now - side.ops[id].due >= patience, side,
          "its retries last as long as its QP's attributes say", id);
  if (completion.status != WcStatus::success) return fail(side, completion.status);
  require(is_signaled(side, side.ops[id]), side, "it succeeds in silence", id);
  require(completion.length == side.ops[id].length, side, "its completion has its length", id);
  succeed(side);
}

void Model::succeed(Side& side) {
  const size_t id = side.completed++;
  const Op& op = side.ops[id];
  require(!side.failed && op.flaw == Flaw::none, side, "it fails", id);
  if (side.link->type != QpType::rc) {
    if (op.is_write()) shadow_of(*side.peer).unknown.push_back({op.wr.address, op.length});
    return;
  }
  if (op.takes_receive()) require(op.arrivals == 1, side, "the peer has received it", id);
  if (op.is_write()) {
    require(has_landed(side, op), side, "its bytes are in the peer's memory", id);
    std::ranges::copy(payload_of(side, op), shadow_of(*side.peer).bytes.data() + op.wr.address);
  } else if (op.is(WrOpcode::flush) && (op.wr.feth.placement & wire::Feth::persistence) != 0) {
    require(has_persisted(side, id), side, "the Writes before it are in the peer's file", id);
  } else if (op.fetches()) {
    const Buffer expected = fetch(side, op);
    require(gather(side, op.wr.sges) == expected, side, "it fetches what the model holds", id);
    expect_in(side, op.wr.sges, expected);
  }
}

// Runs a Read or an atomic on the model, and returns what it should have brought back.
Buffer Model::fetch(Side& side, const Op& op) {
  Shadow& remote = shadow_of(*side.peer);
  if (op.counts) {
    // QPs take turns in any order, so all that is known is that no two see the same count.
    Buffer seen = gather(side, op.wr.sges);
    require(remote.counts_seen.insert(load<uint64_t>(seen.data())).second, side,
            "no other atomic saw the same count", op.wr.immediate);
    return seen;
  }
  uint8_t* at = remote.bytes.data() + op.wr.address;
  Buffer original(at, at + op.length);
  if (op.is(WrOpcode::fetch_add)) store(at, load<uint64_t>(at) + op.wr.compare_add);
  if (op.is(WrOpcode::compare_swap) && load<uint64_t>(at) == op.wr.compare_add) {
    store(at, op.wr.swap);
  }
  return original;
}

void Model::expect_in(Side& side, std::span<const Sge> sges, Bytes bytes) {
  size_t offset = 0;
  for (const Sge& sge : sges) {
    const size_t piece = std::min<size_t>(sge.length, bytes.size() - offset);
    std::ranges::copy(bytes.subspan(offset, piece), shadow_of(side).bytes.data() + sge.address);
    offset += piece;
  }
}

void Model::fail(Side& side, WcStatus status) {
  const size_t id = side.completed++;
  const bool expected =
      side.failed ? status == WcStatus::flushed : is_explained(side, side.ops[id], status);
  if (!expected) {
    broken(side, fmt::format("wr {}: nothing explains status {}", id, static_cast<int>(status)));
  }
  require(side.is_down(), side, "its QP is in the error state", id);
  side.failed = true;
  give_up(side, id);
}

// The op did not succeed, yet some or all of it may have happened.
void Model::give_up(Side& side, size_t index) {
  const Op& op = side.ops[index];
  if (std::any_of(side.ops.begin(), side.ops.begin() + index, stops_later_ops)) return;
  if (op.flaw != Flaw::none && op.flaw != Flaw::local_fault && !op.fetches()) return;
  Shadow& remote = shadow_of(*side.peer);
  if (op.counts) ++remote.counts_in_doubt;
  const bool reaches =
      op.flaw == Flaw::none || op.flaw == Flaw::local_fault || op.flaw == Flaw::bad_lkey;
  if (reaches && (op.is_write() || op.is_atomic())) {
    remote.unknown.push_back({op.wr.address, op.length});
  }
  if (op.fetches() && op.flaw != Flaw::bad_lkey && op.flaw != Flaw::local_fault) {
    std::ranges::copy(op.wr.sges, std::back_inserter(shadow_of(side).unknown));
  }
}

// Any part of a message may have landed in it.
void Model::forget(Side& side, const Receive& receive) {
  for (const Sge& sge : receive.sges) {
    if (sge.address >= layout::source) shadow_of(side).unknown.push_back(sge);
  }
}

void Model::on_receive_completion(Side& side, const Completion& completion) {
  const uint64_t id = completion.wr_id;
  Inbox& inbox = *side.inbox;
  require(id < inbox.posted && !inbox.receives[id].completed, side, "the receive completes once",
          id);
  require(!side.last_receive || id > *side.last_receive, side, "receives complete in order", id);
  side.last_receive = id;
  Receive& receive = inbox.receives[id];
  receive.completed = true;
  const bool reliable = side.link->type == QpType::rc;
  if (completion.status != WcStatus::success) {
    require(side.is_down(), side, "a receive fails only with its QP", id);
    require(completion.status == WcStatus::flushed || has_posted_flaw(*side.peer), side,
            "the receive is at worst flushed", id);
    return forget(side, receive);
  }

  Side& sender = *side.peer;
  while (side.matched < sender.posted && !sender.ops[side.matched].takes_receive()) ++side.matched;
  const size_t index = reliable ? side.matched++ : completion.immediate;
  require(index < sender.posted, side, "the received message was sent", id);
  Op& op = sender.ops[index];
  require(++op.arrivals <= scenario_.weather.most_copies && op.flaw == Flaw::none, side,
          "this message does not arrive", id);
  const size_t grh = side.link->type == QpType::ud ? wire::grh_bytes : 0;
  require(completion.length == grh + op.length, side, "the receive has the sent length", id);
  require(((completion.flags & wc_flag::immediate) != 0) == !op.is(WrOpcode::send) &&
              (op.is(WrOpcode::send) || completion.immediate == index),
          side, "the receive has the sent immediate", id);
  if (!reliable) forget(side, receive);  // It may hold the start of a message that was lost.
  if (op.is_write()) return require(has_landed(sender, op), side, "the Write has landed", id);
  const Buffer sent = payload_of(sender, op);
  const Buffer received = gather(side, receive.sges);
  require(std::equal(sent.begin(), sent.end(), received.begin() + grh), side,
          "the receive holds the sent bytes", id);
  expect_in(side, receive.sges, sent);
}

void Model::check_side(Side& side) {
  const Link& link = *side.link;
  if (side.destroyed) {
    for (size_t i = side.completed; i < side.posted; ++i) give_up(side, i);
    for (const Receive& receive : side.own.receives) {
      if (!receive.completed) forget(side, receive);
    }
    return;
  }
  for (size_t i = 0; i < side.own.posted; ++i) {
    require(side.own.receives[i].completed, side, "the receive completes", i);
  }
  if (link.cut) return;
  if (link.harm == 0 && !link.saw_rnr && !side.failed &&
      side.qp->endpoint.counters.retransmitted != 0) {
    broken(side, "it retransmitted on a clean link");
  }
  for (size_t i = 0; link.type != QpType::rc && i < side.ops.size(); ++i) {
    const Op& op = side.ops[i];
    const bool unharmed = link.harm == 0 || (op.due >= scenario_.weather.quiet_at() &&
                                             scenario_.count(Reason::switch_buffer_full) == 0);
    require(!unharmed || op.arrivals == 1, side, "it arrives once, as it met no fault", i);
  }
}

void Model::check_node(Node& node) {
  if (kept_packets(node) != 0) broken(node, "it keeps packets for QPs that have failed or gone");
  if (!node.tuning.is_selective() && node.host.count(Reason::packet_kept) != 0)
    broken(node, "it goes back N, yet has kept a packet");
  const auto completed = std::ranges::count(node.shared.receives, true, &Receive::completed);
  if (static_cast<size_t>(completed) + node.srq.queue.posted() != node.shared.posted) {
    broken(node, "a receive left the SRQ, and never completed");
  }
  Shadow& shadow = shadows_[node.host.number - 1];
  const uint64_t count = node.host.memory.word(layout::counter);
  const uint64_t sure = shadow.counts_seen.size();
  if (count < sure || count > sure + shadow.counts_in_doubt ||
      (sure != 0 && *shadow.counts_seen.rbegin() >= count)) {
    broken(node, fmt::format("the counter is {} after {} adds, and {} in doubt", count, sure,
                             shadow.counts_in_doubt));
  }
  const Buffer& real = node.host.memory.bytes;
  for (const Sge& sge : shadow.unknown) {
    std::copy_n(real.data() + sge.address, sge.length, shadow.bytes.data() + sge.address);
  }
  if (real != shadow.bytes) {
    const auto at = std::ranges::mismatch(real, shadow.bytes).in1 - real.begin();
    broken(node, fmt::format("memory differs from the model at {:#x}", at));
  }
}

void Model::check_rest() {
  for (Node& node : scenario_.nodes) {
    if (kept_packets(node) != 0) broken(node, "it still keeps packets, though all is silent");
  }
}

void Model::check_end() {
  for (Link& link : scenario_.links) {
    for (Side& side : link.sides) check_side(side);
  }
  for (Node& node : scenario_.nodes) check_node(node);
}

}  // namespace uroce::sim
