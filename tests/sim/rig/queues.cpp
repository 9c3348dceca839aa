#include "tests/sim/rig/queues.hpp"

#include <cstdlib>
#include <stdexcept>

namespace uroce::rig {
namespace {

RingHeader* allocate_ring(qp::RingShape shape) {
  constexpr size_t alignment = alignof(RingHeader);
  const size_t size = (shape.bytes() + alignment - 1) / alignment * alignment;
  void* memory = std::aligned_alloc(alignment, size);
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<RingHeader*>(std::memset(memory, 0, size));
}

Bytes bytes_of_list(const std::vector<Sge>& sges) {
  return {reinterpret_cast<const uint8_t*>(sges.data()), sges.size() * sizeof(Sge)};
}

}  // namespace

ClientRing::ClientRing(qp::RingShape shape)
    : shape_(shape), header_(allocate_ring(shape), std::free) {}

MutableBytes ClientRing::slot(uint32_t index) const {
  auto* slots = reinterpret_cast<uint8_t*>(header_.get() + 1);
  return {slots + size_t{index & shape_.capacity()} * shape_.slot_bytes, shape_.slot_bytes};
}

void ClientRing::push(Bytes head, Bytes rest) {
  if (is_full() || head.size() + rest.size() > shape_.slot_bytes) {
    throw std::length_error("the entry does not fit the ring");
  }
  std::ranges::copy(rest, std::ranges::copy(head, slot(header_->producer).begin()).out);
  header_->producer = (header_->producer + 1) & shape_.capacity();
}

Bytes ClientRing::pop() {
  const Bytes entry = slot(header_->consumer);
  header_->consumer = (header_->consumer + 1) & shape_.capacity();
  return entry;
}

std::vector<Completion> Cq::poll() {
  std::vector<Completion> completions;
  while (ring.used() != 0) completions.push_back(load<Completion>(ring.pop().data()));
  return completions;
}

void Rq::post(uint64_t id, const std::vector<Sge>& sges) {
  const ReceiveWqe wqe{.wr_id = id, .data = {.sge_count = static_cast<uint32_t>(sges.size())}};
  ring.push(bytes_of(wqe), bytes_of_list(sges));
}

Qp::Qp(const QpOptions& options, Qpn qpn, mr::KeyTable& keys, const transport::AddressBook& book)
    : send_ring(qp::Setup::send_shape_for(options.depth, max_sges, max_inline)),
      receives(options.depth),
      send_cq(options.cq_depth),
      receive_cq(options.cq_depth),
      endpoint(setup_for(options, qpn, keys), &book) {}

qp::Setup Qp::setup_for(const QpOptions& options, Qpn qpn, mr::KeyTable& keys) {
  qp::Setup setup{.type = options.type,
                  .qpn = qpn,
                  .pd = default_pd,
                  .owner = options.owner,
                  .keys = &keys,
                  .observer = this,
                  .leniency = options.leniency,
                  .is_static = options.depth == 0};
  if (options.depth == 0) return setup;
  setup.send_ring = send_ring.device_end();
  setup.max_send_sges = max_sges;
  setup.max_inline = max_inline;
  setup.signal_all = options.signal_all;
  setup.shared_receives = options.srq != nullptr;
  setup.receives = options.srq != nullptr ? &options.srq->queue : &receives.queue;
  setup.send_cq = &send_cq.queue;
  setup.receive_cq = &receive_cq.queue;
  if (options.type == QpType::xrc_receive) {
    xrc_srqs = {{given_srq, {std::exchange(setup.receives, nullptr), &receive_cq.queue, &keys}},
                {own_srq, {&receives.queue, &receive_cq.queue, &keys}}};
    setup.xrc_srqs = &xrc_srqs;
  }
  return setup;
}

uint64_t Qp::enqueue(const Wr& wr) {
  SendWqe wqe{};
  SendRequest& request = wqe.request;
  request.wr_id = next_id_;
  request.opcode = wr.opcode;
  request.flags = wr.flags | wr.srq << send_flag::srq_shift;
  request.immediate = wr.immediate;
  if (endpoint.qp.type == QpType::ud) {
    request.datagram = wr.datagram;
  } else if (wr.opcode == WrOpcode::bind_window) {
    request.bind = wr.bind;
  } else if (wr.opcode == WrOpcode::flush) {
    request.flush = {wr.address, 0, wr.rkey, static_cast<uint8_t>(wr.feth.placement),
                     static_cast<uint8_t>(wr.feth.selectivity)};
  } else if (wr.opcode == WrOpcode::fetch_add || wr.opcode == WrOpcode::compare_swap) {
    request.atomic = {wr.address, wr.compare_add, wr.swap, wr.rkey};
  } else {
    request.rdma = {wr.address, wr.rkey};
  }
  wqe.data.length =
      wr.opcode == WrOpcode::flush ? wr.flush_length : static_cast<uint32_t>(wr.bytes.size());
  wqe.data.sge_count = static_cast<uint32_t>(wr.sges.size());
  send_ring.push(bytes_of(wqe), wr.bytes.empty() ? bytes_of_list(wr.sges) : wr.bytes);
  return next_id_++;
}

}  // namespace uroce::rig
