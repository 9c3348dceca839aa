// The first verbs device, with one PD and one CQ, through stock libibverbs.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <span>

namespace uroce::bench {

template <class T>
using Handle = std::unique_ptr<T, int (*)(T*)>;

class VerbsDevice {
 public:
  static constexpr uint32_t queue_depth = 128;

  explicit VerbsDevice(int completions);

  Handle<ibv_mr> add_region(std::span<uint64_t> words) const;
  Handle<ibv_qp> add_qp() const;
  // Takes two of this device's QPs to RTS, each the other's peer.
  void join(ibv_qp* one, ibv_qp* other) const;
  ibv_cq* cq() const { return cq_.get(); }

 private:
  void connect(ibv_qp* qp, uint32_t peer) const;

  Handle<ibv_context> context_;
  Handle<ibv_pd> pd_;
  Handle<ibv_cq> cq_;
  ibv_gid gid_{};
};

}  // namespace uroce::bench
