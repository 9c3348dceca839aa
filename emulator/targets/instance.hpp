// A static QP from one start or reset to the next: its endpoint, and the queues that it needs to
// post and to keep messages. The control thread stands where a program would.
#pragma once

#include <deque>
#include <list>

#include "emulator/config/config.hpp"
#include "emulator/targets/bell.hpp"
#include "qp/own_queues.hpp"
#include "transport/engine.hpp"

namespace uroce::emulator {

// A completion, with the bytes that were read or received.
struct Outcome {
  Completion completion;
  std::vector<uint8_t> bytes{};
};

// One work request, to be posted a number of times.
struct Post {
  SendRequest request{};
  std::vector<uint8_t> data{};  // What it sends.
  uint32_t answer_bytes = 0;    // What it reads.
  uint64_t unposted = 1;
  uint32_t in_flight = 0;
  std::deque<Outcome> outcomes{};
};

class QpInstance final : qp::Observer {
 public:
  // `setup` has no queues.
  QpInstance(const QpConfig& config, const qp::Setup& setup, Bell& bell);

  // Why it is in the error state, if it is.
  std::optional<Cause> failure() const;
  bool is_sending() const { return !sending_.empty(); }

  // Posts as many more as there is room for, and returns true if that was any.
  bool post_more(const std::shared_ptr<Post>& post);
  // Gives each completion to its Post.
  void collect_sends();
  // Posts receives until there are `count`, with those that are filled and not collected.
  void offer_receives(size_t count);
  void collect_receives(std::deque<Outcome>& messages);

  // These are for its lcore.
  transport::Endpoint& endpoint() { return endpoint_; }
  void aim(transport::Engine& engine, const wire::Path& path);

 private:
  struct Sending {
    std::shared_ptr<Post> post;
    std::vector<uint8_t> answer;
  };

  void on_state(QpState state) override;
  void on_completions(bool /*urgent*/) override { bell_.ring(); }
  qp::Setup with_queues(qp::Setup setup);
  MutableBytes receive_buffer(uint64_t number) const;

  Bell& bell_;
  const uint32_t receive_depth_;
  const uint32_t receive_bytes_;
  Mapping receive_memory_;
  std::unique_ptr<qp::OwnQueues> queues_;  // Null if it only responds.
  transport::AddressBook addresses_;
  transport::Endpoint endpoint_;
  std::atomic<bool> has_failed_ = false;
  std::optional<Cause> cause_;  // Written once, before `has_failed_`.
  std::list<Sending> sending_;
  uint64_t receives_posted_ = 0;
  uint64_t receives_collected_ = 0;
};

}  // namespace uroce::emulator
