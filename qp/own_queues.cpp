#include "qp/own_queues.hpp"

namespace uroce::qp {

OwnQueues::Shared::Shared(RingShape shape)
    : shape_(shape),
      memory_(std::make_unique<RingHeader[]>(shape.bytes() / sizeof(RingHeader) + 1)) {}

uint8_t* OwnQueues::Shared::slot() const {
  return reinterpret_cast<uint8_t*>(header() + 1) + size_t{index_} * shape_.slot_bytes;
}

OwnQueues::Side::Side(uint32_t entries, RingShape shape, Observer& observer)
    : depth(entries),
      work(shape),
      completions(CompletionQueue::shape_for(entries)),
      cq(completions.device_end(), observer) {}

template <class Wqe>
bool OwnQueues::Side::post(Wqe wqe, MutableBytes buffer) {
  if (unpolled == depth) return false;
  ++unpolled;
  wqe.data.sge_count = 1;
  store(work.slot(), wqe);
  store(work.slot() + sizeof wqe,
        Sge{reinterpret_cast<uint64_t>(buffer.data()), static_cast<uint32_t>(buffer.size()), {}});
  work.produce();
  return true;
}

std::optional<Completion> OwnQueues::Side::poll() {
  if (!completions.has_entry()) return std::nullopt;
  const auto completion = load<Completion>(completions.slot());
  completions.consume();
  --unpolled;
  return completion;
}

OwnQueues::OwnQueues(uint32_t send_depth, uint32_t receive_depth, Pd pd, Observer& observer)
    : sends_(send_depth, Setup::send_shape_for(send_depth, 1, 0), observer),
      receives_(receive_depth, ReceiveQueue::shape_for(receive_depth, 1), observer),
      receive_queue_(receives_.work.device_end(), 1, pd, observer) {
  static_cast<mr::Grant&>(all_memory_) = {
      .pd = pd, .access = rights::local_write, .length = UINT64_MAX, .place = {&memory_, 0}};
  keys_.add(all_memory_);
}

Setup OwnQueues::attached_to(Setup setup) {
  setup.own_keys = &keys_;
  setup.send_cq = &sends_.cq;
  setup.receive_cq = &receives_.cq;
  setup.signal_all = true;
  setup.max_send_sges = 1;
  if (sends_.depth != 0) setup.send_ring = sends_.work.device_end();
  if (receives_.depth != 0) setup.receives = &receive_queue_;
  return setup;
}

bool OwnQueues::post_send(const SendRequest& request, MutableBytes buffer) {
  return sends_.post(SendWqe{.request = request}, buffer);
}

bool OwnQueues::post_receive(uint64_t id, MutableBytes buffer) {
  return receives_.post(ReceiveWqe{.wr_id = id}, buffer);
}

}  // namespace uroce::qp
