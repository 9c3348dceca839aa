// A QP with no program behind it. It responds by itself, posts for `uroce post`, and keeps messages
// for `uroce recv`. Those and its counters outlast a reset.
#pragma once

#include "emulator/host/nic_host.hpp"
#include "emulator/targets/instance.hpp"
#include "emulator/targets/metadata.hpp"
#include "emulator/targets/regions.hpp"

namespace uroce::emulator {

class StaticQp : public std::enable_shared_from_this<StaticQp> {
 public:
  // Which halves go back to their configured PSN. The others go on where they are.
  struct Restart {
    bool responder = true;
    bool requester = true;
  };
  // A Post on its way, which belongs to the instance that it began on.
  struct Posting {
    std::shared_ptr<Post> post;
    std::shared_ptr<QpInstance> instance;
    std::optional<int> route_error{};  // 0 or an errno, once the peer has been looked for.
  };

  // It writes the metadata folder. No lcore knows of it until start().
  StaticQp(NicHost& host, StaticRegions& regions, Bell& bell, QpConfig config, unsigned lcore);
  // These three call `done` once its lcore has the change.
  void start(Callback done);
  void restart(const QpConfig& config, Restart restart, Callback done);
  void end(Callback done);

  const QpConfig& config() const { return config_; }
  unsigned lcore() const { return lcore_; }
  bool has_ended() const { return has_ended_; }
  Psn expected_psn() const { return instance_->endpoint().published_psn(); }
  std::optional<Cause> failure() const { return instance_->failure(); }
  bool has_metadata() const { return metadata_.has_value(); }
  void update_metadata();

  std::shared_ptr<Posting> begin_post(Post post);
  // Collects its completions, and posts more. Returns false once none can come, as the QP has been
  // reset, changed or removed.
  bool advance(Posting& posting);

  // Those that have come and have not been forgotten, oldest first.
  const std::deque<Outcome>& messages();
  void forget_messages(size_t count);
  // Only the latest reader may take messages.
  uint64_t readers = 0;

 private:
  std::shared_ptr<QpInstance> make_instance(const QpConfig& config);
  std::optional<MetadataFolder> make_metadata(const QpConfig& config, Psn psn) const;
  void offer_receives(QpInstance& instance, const QpConfig& config) const;
  void retire(NicHost::Work work, Callback done);

  NicHost& host_;
  StaticRegions& regions_;
  Bell& bell_;
  QpConfig config_;
  const unsigned lcore_;
  std::list<std::shared_ptr<QpInstance>> retiring_;  // Its lcore may still have these.
  std::unique_ptr<std::deque<Outcome>> messages_;    // Made when it is first read.
  std::shared_ptr<QpInstance> instance_;
  std::optional<MetadataFolder> metadata_;
  bool is_started_ = false;
  bool has_ended_ = false;
};

}  // namespace uroce::emulator
