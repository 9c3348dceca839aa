#include "qp/receive_queue.hpp"

#include "common/bytes.hpp"

namespace uroce::qp {

bool ReceiveQueue::borrow(Receive& receive) {
  if (posted() == 0) return false;
  const uint8_t* slot = ring_.slot(borrowed_++);
  const auto wqe = load<ReceiveWqe>(slot);
  receive.wr_id = wqe.wr_id;
  receive.sge_count = wqe.data.sge_count;
  receive.malformed = receive.sge_count > max_sges_;
  std::memcpy(receive.sge_storage.data(), slot + sizeof wqe, receive.sges().size_bytes());
  return true;
}

void ReceiveQueue::retire() {
  if (borrowed_ == 0) return;
  --borrowed_;
  ring_.consume();
}

bool ReceiveQueue::take(Receive& receive) {
  if (!borrow(receive)) return false;
  retire();
  if (limit_ != 0 && posted() < limit_) {
    limit_ = 0;
    observer_.on_event(AsyncEvent::srq_limit_reached);
  }
  return true;
}

void ReceiveQueue::discard_all() {
  borrowed_ = 0;
  ring_.consume(ring_.posted());
}

bool ReceiveQueue::resize(Ring ring) {
  const uint32_t posted = ring_.posted();
  if (posted > ring.shape().capacity()) return false;
  for (uint32_t i = 0; i < posted; ++i) {
    std::memcpy(ring.slot(i), ring_.slot(i), ring.shape().slot_bytes);
  }
  ring.set_posted(posted);
  ring_ = ring;
  return true;
}

}  // namespace uroce::qp
