#include "qp/receive_queue.hpp"

#include "common/bytes.hpp"

namespace uroce::qp {

bool ReceiveQueue::take(Receive& receive) {
  const uint32_t posted = ring_.posted();
  if (posted == 0) return false;
  const auto wqe = load<ReceiveWqe>(ring_.slot());
  receive.wr_id = wqe.wr_id;
  receive.sge_count = wqe.data.sge_count;
  receive.malformed = receive.sge_count > max_sges_;
  std::memcpy(receive.sge_storage.data(), ring_.slot() + sizeof wqe, receive.sges().size_bytes());
  ring_.consume();
  if (posted - 1 < limit_) {
    limit_ = 0;
    observer_.on_event(AsyncEvent::srq_limit_reached);
  }
  return true;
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
