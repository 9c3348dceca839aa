// cm-check serve --mix and connect --mix: the responder and the requester of a Mix. Each checks
// its completions as they come, and all of its memory at the end.
#include <arpa/inet.h>

#include <algorithm>

#include "tests/verbs/cm/cm.hpp"
#include "tests/verbs/cm/mix.hpp"

namespace check {
namespace {

constexpr uint8_t reads_at_once = 8;

class MixEnd {
 public:
  // `outcome` is what its memory must hold at the end.
  MixEnd(Id resolved, const Mix& mix, Bytes outcome)
      : pd(ibv_alloc_pd(resolved->verbs), "ibv_alloc_pd"),
        cq(make_cq(resolved->verbs, static_cast<int>(mix.steps.size()))),
        memory(pd, outcome.size()),
        id(std::move(resolved)),
        outcome_(outcome) {
    make_qp(id, pd, cq, static_cast<uint32_t>(mix.steps.size()));
  }

  void prepare(const Step& step) {
    std::ranges::copy(outcome_.subspan(step.offset, step.length), &memory.bytes[step.offset]);
  }
  void expect_done(const Step& step) const {
    expect_bytes(memory.part(step.offset, step.length), outcome_.subspan(step.offset, step.length));
  }
  void expect_all_done() const {
    within("at the end", [&] { expect_bytes(memory.bytes, outcome_); });
  }

  Pd pd;
  Cq cq;
  Region memory;
  Id id;

 private:
  Bytes outcome_;
};

rdma_conn_param mix_parameters() {
  rdma_conn_param parameters = default_parameters();
  parameters.responder_resources = parameters.initiator_depth = reads_at_once;
  return parameters;
}

void post_step(const MixEnd& end, const Step& step, const Offer& offer) {
  const ibv_sge sge = end.memory.sge(step.offset, step.length);
  ibv_send_wr wr =
      aimed(request(step.opcode, sge, step.number), offer.address + step.remote_offset, offer.rkey);
  if (step.has_immediate()) wr.imm_data = htonl(step.number);
  if (step.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr.wr.atomic.compare_add = step.after - step.before;
  } else if (step.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    wr.wr.atomic.compare_add = step.before;
    wr.wr.atomic.swap = step.after;
  }
  post(end.id->qp, wr);
}

void expect_received(const MixEnd& end, const Step& step) {
  const ibv_wc wc = expect_completion(end.cq, step.number);
  expect_eq(wc.opcode, step.is_send() ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM, "the opcode");
  expect_eq(wc.byte_len, step.length, "byte_len");
  expect_eq((wc.wc_flags & IBV_WC_WITH_IMM) != 0, step.has_immediate(), "IBV_WC_WITH_IMM");
  if (step.has_immediate()) expect_eq(ntohl(wc.imm_data), step.number, "the immediate");
  end.expect_done(step);
}

// If the RTU is lost, rxe serves the whole connection with no ESTABLISHED.
void await_disconnection(const Channel& channel) {
  auto event = channel.next(patience);
  if (event && event->type == RDMA_CM_EVENT_ESTABLISHED) event = channel.next(patience);
  expect(event && event->type == RDMA_CM_EVENT_DISCONNECTED, "the peer did not disconnect");
}

void print_totals(const Mix& mix) {
  size_t sends = 0;
  size_t writes = 0;
  size_t reads = 0;
  size_t atomics = 0;
  size_t bytes = 0;
  for (const Step& step : mix.steps) {
    ++(step.is_send() ? sends : step.is_read() ? reads : step.is_atomic() ? atomics : writes);
    bytes += step.is_atomic() ? 0 : step.length;
  }
  say("verified %zu steps: sends %zu writes %zu reads %zu atomics %zu payload_bytes %zu",
      mix.steps.size(), sends, writes, reads, atomics, bytes);
}

}  // namespace

void serve_mix(const Arguments& arguments) {
  Mix mix(arguments.mix, arguments.seed);
  const Channel channel;
  const Id listener = listen_on(channel, arguments);
  MixEnd end({channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id, "the request's id"}, mix,
             mix.at_responder);
  end.memory.set_word(Mix::counter_offset, 0);
  for (const Step& step : mix.steps) {
    if (step.is_read() && step.remote_offset == step.offset) end.prepare(step);
    if (step.takes_receive()) {
      const size_t room = step.is_send() ? step.length : 0;
      post_receive(end.id->qp, end.memory.sge(step.offset, room), step.number);
    }
  }
  accept_with_offer(end.id, end.memory, mix_parameters());

  for (const Step& step : mix.steps) {
    if (step.takes_receive()) within(step.name(), [&] { expect_received(end, step); });
  }
  await_disconnection(channel);  // The QP stays until then, as its last answers may be lost.
  rdma_disconnect(end.id);
  end.expect_all_done();
  print_totals(mix);
}

void connect_mix(const Arguments& arguments) {
  Mix mix(arguments.mix, arguments.seed);
  const Channel channel;
  Id id = make_id(channel);
  must(rdma_resolve_addr(id, nullptr, Address(arguments.host, arguments.port).get(), resolve_ms),
       "rdma_resolve_addr");
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(rdma_resolve_route(id, resolve_ms), "rdma_resolve_route");
  channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  MixEnd end(std::move(id), mix, mix.at_requester);
  for (const Step& step : mix.steps) {
    if (!step.is_read() && !step.is_atomic()) end.prepare(step);
  }
  shorten_ack_timeout(end.id);
  rdma_conn_param parameters = mix_parameters();
  must(rdma_connect(end.id, &parameters), "rdma_connect");
  const Offer offer = Offer::decode(channel.expect(RDMA_CM_EVENT_ESTABLISHED).private_data);

  size_t posted = 0;
  for (const Step& step : mix.steps) {
    const size_t most = std::min<size_t>(step.number + queue_depth, mix.steps.size());
    while (posted < most) post_step(end, mix.steps[posted++], offer);
    within(step.name(), [&] {
      expect_completion(end.cq, step.number);
      end.expect_done(step);
    });
  }
  must(rdma_disconnect(end.id), "rdma_disconnect");
  channel.expect(RDMA_CM_EVENT_DISCONNECTED);
  end.expect_all_done();
  print_totals(mix);
}

}  // namespace check
