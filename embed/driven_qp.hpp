// A static QP whose queues the C API's caller drives. It owns the bytes of all work under way.
#pragma once

#include "embed/qp_config.hpp"
#include "embed/regions.hpp"
#include "embed/runner.hpp"
#include "qp/own_queues.hpp"

namespace uroce::embed {

class DrivenQp : public std::enable_shared_from_this<DrivenQp> {
 public:
  static constexpr uint32_t send_depth = 1024;

  DrivenQp(Runner& runner, mr::KeyTable& keys, const QpConfig& config);

  const QpConfig& config() const { return config_; }
  // Between these two, the NIC has it.
  void start();
  void stop() { runner_.engine().remove(endpoint_); }

  void post(const uroce_work& work);
  bool has_work() const { return !posted_.empty(); }
  std::optional<uroce_completion> poll();
  std::optional<uroce_completion> receive();

 private:
  struct Posted {
    SendRequest request;
    Buffer bytes;
  };
  enum class PathState : uint8_t { unknown, sought, known };

  void check(const uroce_work& work) const;
  void on_path(int error, wire::Path path);
  void hand_over();
  MutableBytes receive_buffer(uint64_t index) const;
  void post_receive(uint64_t index);

  Runner& runner_;
  const QpConfig config_;
  const size_t header_room_;  // A UD receive starts with the packet's IP header.
  Zeros receive_memory_;
  qp::OwnQueues queues_;
  transport::AddressBook addresses_;
  transport::Endpoint endpoint_;
  PathState path_ = PathState::unknown;
  std::deque<Posted> posted_;
  size_t unhanded_ = 0;  // The last of those, which wait for the path.
  Buffer latest_;        // The data of the latest completion.
};

}  // namespace uroce::embed
