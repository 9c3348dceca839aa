// A context's objects. The control thread owns them; an lcore uses the parts that say so.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <deque>
#include <set>

#include "transport/endpoint.hpp"
#include "verbs/uverbs/arena.hpp"
#include "verbs/uverbs/event_pipe.hpp"
#include "verbs/uverbs/refused.hpp"
#include "verbs/uverbs/xrc_domain.hpp"

namespace uroce::verbs {

// Objects of one kind, by the handles that the client has for them.
template <class T>
class Handles {
 public:
  Handles(uint32_t limit, const char* what) : limit_(limit), what_(what) {}

  // The handle that add() will give.
  uint32_t next() const {
    if (!free_.empty()) return free_.front();
    if (objects_.size() == limit_) throw Refused::quota(limit_, what_);
    return static_cast<uint32_t>(objects_.size());
  }

  T& add(std::unique_ptr<T> object) {
    const uint32_t handle = next();
    if (free_.empty()) return *objects_.emplace_back(std::move(object));
    free_.pop_front();
    return *(objects_[handle] = std::move(object));
  }

  T& at(uint32_t handle, const char* field, int error = EINVAL) const {
    if (handle < objects_.size() && objects_[handle]) return *objects_[handle];
    throw Refused(error, Refusal{Reason::verb_unknown_handle, 0, handle, 0, field});
  }
  // For a verb that destroys, Linux has another errno.
  T& doomed(uint32_t handle, const char* field) const { return at(handle, field, ENOENT); }

  void replace(uint32_t handle, std::unique_ptr<T> object) { objects_[handle] = std::move(object); }
  void erase(uint32_t handle) {
    objects_[handle].reset();
    free_.push_back(handle);
  }

  size_t size() const { return objects_.size() - free_.size(); }

  template <class Visit>
  void each_by_handle(Visit visit) const {
    for (uint32_t handle = 0; handle < objects_.size(); ++handle) {
      if (objects_[handle]) visit(handle, *objects_[handle]);
    }
  }
  template <class Visit>
  void each(Visit visit) const {
    each_by_handle([&](uint32_t, T& object) { visit(object); });
  }

 private:
  uint32_t limit_;
  const char* what_;
  std::vector<std::unique_ptr<T>> objects_;
  std::deque<uint32_t> free_;
};

// An object that cannot be destroyed while others refer to it.
struct Shared {
  uint32_t users = 0;
};

// One such reference.
template <class T>
class Use {
 public:
  explicit Use(T* object) : object_(object) {
    if (object_ != nullptr) ++object_->users;
  }
  Use(const Use&) = delete;
  ~Use() {
    if (object_ != nullptr) --object_->users;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }

 private:
  T* object_;
};

struct ProtectionDomain : Shared {
  explicit ProtectionDomain(uint32_t handle) : pd{handle} {}
  Pd pd;
  std::vector<Shared*> parts;  // A parent domain is a user of its PD and its thread domain.
};

struct Xrcd : Shared {
  std::shared_ptr<XrcDomain> domain;
};

// A region, a window or an address handle.
template <class T>
struct InDomain {
  explicit InDomain(ProtectionDomain& owner) : domain(&owner) {}
  Use<ProtectionDomain> domain;
  T value{};
};

// An object with asynchronous events. libibverbs waits, when it destroys one, until the program
// has acknowledged as many as we say it has read.
class EventSource : public qp::Observer {
 public:
  EventSource(const EventPipe& pipe, uint64_t user_handle)
      : pipe_(pipe), user_handle_(user_handle) {}

  void on_event(AsyncEvent event) override {
    const ib_uverbs_async_event_desc record{user_handle_, static_cast<uint32_t>(event), 0};
    if (pipe_.post(bytes_of(record))) ++posted_;
  }

  // On the lcore: takes back the unread events, and returns the number that were read.
  uint32_t settle_events() const {
    return posted_ == 0 ? 0
                        : posted_ - pipe_.purge(sizeof(ib_uverbs_async_event_desc), user_handle_);
  }

 protected:
  uint64_t user_handle() const { return user_handle_; }

 private:
  const EventPipe& pipe_;
  uint64_t user_handle_;
  uint32_t posted_ = 0;
};

struct CompletionChannel {
  CompletionChannel(Fd& reader, LostEvents& lost) : pipe(reader, lost) {}
  EventPipe pipe;
  std::shared_ptr<void> watch;
};

class Cq : public Shared, public EventSource {
 public:
  Cq(const EventPipe& events, uint64_t user_handle, CqSlot& shared, Arena::Block memory,
     std::shared_ptr<CompletionChannel> channel)
      : EventSource(events, user_handle),
        slot(shared),
        block(std::move(memory)),
        queue(block.ring(), *this),
        channel_(std::move(channel)) {}
  ~Cq() override { slot.ring = {}; }

  void on_completions(bool urgent) override { notify(urgent); }
  Timestamp timestamp() const override {
    const auto ticks = [](auto time) {
      return static_cast<uint64_t>(Duration(time.time_since_epoch()).count());
    };
    return {ticks(std::chrono::steady_clock::now()), ticks(std::chrono::system_clock::now())};
  }

  // The shim arms a CQ by setting its flag, and the program then polls. Each side has a fence.
  // Returns true if it has posted an event.
  bool notify(bool urgent) {
    if (!channel_) return false;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const CqSlot::Armed armed = slot.armed.load();
    if (armed == CqSlot::Armed::no || (armed == CqSlot::Armed::solicited && !urgent)) return false;
    slot.armed.store(CqSlot::Armed::no);
    if (!channel_->pipe.post(bytes_of(user_handle()))) return false;
    ++notified_;
    return true;
  }

  // As settle_events(), for the completion channel.
  uint32_t settle_notifications() const {
    return notified_ == 0
               ? 0
               : notified_ - channel_->pipe.purge(sizeof(ib_uverbs_comp_event_desc), user_handle());
  }

  CqSlot& slot;
  Arena::Block block;
  qp::CompletionQueue queue;

 private:
  std::shared_ptr<CompletionChannel> channel_;
  uint32_t notified_ = 0;
};

struct Srq : Shared, EventSource {
  Srq(const EventPipe& events, uint64_t user_handle, ProtectionDomain& owner, Arena::Block memory,
      uint32_t max_sges)
      : EventSource(events, user_handle),
        domain(&owner),
        block(std::move(memory)),
        queue(block.ring(), max_sges, owner.pd, *this) {}

  struct InXrcDomain {
    InXrcDomain(Xrcd& opened, Cq& for_receives) : xrcd(&opened), cq(&for_receives) {}

    Use<Xrcd> xrcd;
    Use<Cq> cq;
    uint32_t number = 0;
  };

  // On the lcore: no request finds it from now on.
  void leave_xrc_domain() const {
    if (xrc) xrc->xrcd->domain->remove_srq(xrc->number);
  }

  Use<ProtectionDomain> domain;
  Arena::Block block;
  qp::ReceiveQueue queue;
  std::optional<InXrcDomain> xrc;
};

struct Qp : EventSource {
  // Each is null if this type of QP has none.
  struct Uses {
    ProtectionDomain* domain = nullptr;
    Cq* send_cq = nullptr;
    Cq* receive_cq = nullptr;
    Srq* srq = nullptr;
    Xrcd* xrcd = nullptr;
  };

  Qp(const EventPipe& events, uint64_t user_handle, QpSlot& shared, const Uses& uses)
      : EventSource(events, user_handle),
        slot(shared),
        domain(uses.domain),
        send_cq(uses.send_cq),
        receive_cq(uses.receive_cq),
        srq(uses.srq),
        xrcd(uses.xrcd) {}
  ~Qp() override { slot.send_ring = slot.receive_ring = {}; }

  void on_state(QpState state) override { slot.state.store(state); }
  // As a program gave it, for Query QP.
  ib_uverbs_qp_dest& address() { return target ? target->address : address_; }

  QpSlot& slot;
  Use<ProtectionDomain> domain;
  Use<Cq> send_cq;
  Use<Cq> receive_cq;
  Use<Srq> srq;
  Use<Xrcd> xrcd;
  Arena::Block send_block;
  Arena::Block receive_block;
  std::optional<qp::ReceiveQueue> receives;
  std::shared_ptr<transport::Endpoint> endpoint;
  std::shared_ptr<XrcTarget> target;  // For an XRC_RECV QP, which has the endpoint.
  bool frees_number = false;          // No other handle for the QP was left when this one went.
  std::set<Ip> groups;

 private:
  ib_uverbs_qp_dest address_{};
};

}  // namespace uroce::verbs
