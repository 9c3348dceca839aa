// The queues of a QP that this process drives itself, with no verbs library between. One thread
// may post and poll while the QP's engine runs on another.
#pragma once

#include <memory>

#include "common/bytes.hpp"
#include "mr/local_memory.hpp"
#include "qp/queue_pair.hpp"

namespace uroce::qp {

class OwnQueues {
 public:
  // A depth of 0 leaves that queue out. `observer` hears of completions, on the engine's thread.
  OwnQueues(uint32_t send_depth, uint32_t receive_depth, Pd pd, Observer& observer);
  OwnQueues(const OwnQueues&) = delete;

  // The same, with these queues. They serve one QP, and must outlast it.
  Setup attached_to(Setup setup);

  // A buffer is any memory of this process, and must last until the completion is polled. Each
  // returns false if as many as its depth have not been polled yet.
  [[nodiscard]] bool post_send(const SendRequest& request, MutableBytes buffer);
  [[nodiscard]] bool post_receive(uint64_t id, MutableBytes buffer);
  // Every request gives a completion, in the order of posting.
  std::optional<Completion> poll_send() { return sends_.poll(); }
  std::optional<Completion> poll_receive() { return receives_.poll(); }

 private:
  // A ring, with the index of the end that a program would have.
  class Shared {
   public:
    explicit Shared(RingShape shape);

    Ring device_end() { return {header(), shape_}; }
    uint8_t* slot() const;
    bool has_entry() const { return header()->producer.load(std::memory_order_acquire) != index_; }
    void produce() { header()->producer.store(advance(), std::memory_order_release); }
    void consume() { header()->consumer.store(advance(), std::memory_order_release); }

   private:
    RingHeader* header() const { return memory_.get(); }
    uint32_t advance() { return index_ = (index_ + 1) & shape_.capacity(); }

    RingShape shape_;
    std::unique_ptr<RingHeader[]> memory_;  // The slots lie in those after the first.
    uint32_t index_ = 0;
  };

  // A work queue and its CQ.
  struct Side {
    Side(uint32_t entries, RingShape shape, Observer& observer);

    template <class Wqe>
    bool post(Wqe wqe, MutableBytes buffer);
    std::optional<Completion> poll();

    const uint32_t depth;
    uint32_t unpolled = 0;
    Shared work;
    Shared completions;
    CompletionQueue cq;
  };

  mr::PlainMemory memory_;
  mr::Region all_memory_;
  mr::KeyTable keys_;
  Side sends_;
  Side receives_;
  ReceiveQueue receive_queue_;
};

}  // namespace uroce::qp
