// One uverbs command in progress. A handler is a coroutine, so that it reads from top to bottom
// although it waits for an lcore or for ARP, and the control thread never does.
#pragma once

#include <coroutine>

#include "common/own_commands.hpp"
#include "common/protocol.hpp"
#include "verbs/uverbs/context.hpp"

namespace uroce::verbs {

// struct mminfo: where the provider maps a ring.
struct RingInfo {
  explicit RingInfo(RingPlace place)
      : offset(place.offset), bytes(static_cast<uint32_t>(place.bytes)) {}

  uint64_t offset;
  uint32_t bytes;
  uint32_t unused = 0;
};

class Call : public std::enable_shared_from_this<Call> {
 public:
  // `core_bytes` is the size of an extended command's response, before the provider's part.
  Call(Context& in, Bytes body, protocol::Note shim_note, std::optional<size_t> core_bytes,
       std::function<void(Reply)> done)
      : context(in),
        note(shim_note),
        body_(sizeof(uint64_t) + body.size()),
        core_bytes_(core_bytes),
        done_(std::move(done)) {
    std::ranges::copy(body, body_.begin() + sizeof(uint64_t));
  }
  Call(const Call&) = delete;
  ~Call() { done_(std::move(reply)); }

  bool is_extended() const { return core_bytes_.has_value(); }

  // The kernel's structs end in flexible arrays, which a coroutine cannot hold by value.
  template <class T>
  const T& request() const {
    return body_from<T>(sizeof(uint64_t));
  }
  // For the creating commands whose extended form is the plain one without its response pointer.
  template <class Plain>
  const Plain& plain_request() const {
    return body_from<Plain>(is_extended() ? 0 : sizeof(uint64_t));
  }

  // A zeroed response, to fill in place.
  template <class T>
  T& response() {
    reply.bytes.assign(sizeof(T), 0);
    return *reinterpret_cast<T*>(reply.bytes.data());
  }
  // An extended response is `core`, a mask, its own length, and zeros for what this device lacks.
  template <class Core, class... Provider>
  void respond(const Core& core, const Provider&... provider) {
    append(core);
    if (core_bytes_) {
      append(std::array<uint32_t, 2>{0, static_cast<uint32_t>(*core_bytes_)});
      reply.bytes.resize(*core_bytes_);
    }
    (append(provider), ...);
  }

  void refuse(const std::exception_ptr& error);

  // co_await runs `work(engine)` on the context's lcore. If that throws, the context ends.
  template <class Work>
  auto on_lcore(Work work) {
    struct Awaiter : std::suspend_always {
      Call& call;
      Work work;
      void await_suspend(std::coroutine_handle<> handler) { call.run_on_lcore(work, handler); }
      void await_resume() const { call.throw_lcore_failure(); }
    };
    return Awaiter{{}, *this, work};
  }

  // After co_await, the context is on the lcore that serves XRC. If that fails, the context ends.
  struct Move : std::suspend_always {
    Context& context;
    int error = 0;

    void await_suspend(std::coroutine_handle<> handler);
    void await_resume() const;
  };
  Move on_xrc_lcore() { return {{}, context}; }

  // co_await gives the path that a program's address vector stands for.
  struct Resolution : std::suspend_always {
    Context& context;
    ib_uverbs_global_route route;
    uint8_t service_level;
    int error = 0;
    wire::Path path{};

    void await_suspend(std::coroutine_handle<> handler);
    wire::Path await_resume();
  };
  Resolution resolve(const ib_uverbs_global_route& route, uint8_t service_level, bool is_global,
                     uint8_t port);

  Context& context;
  const protocol::Note note;
  Fd attached;
  Reply reply;

 private:
  void run_on_lcore(std::function<void(transport::Engine&)> work, std::coroutine_handle<> handler);
  void throw_lcore_failure() const;

  template <class T>
  const T& body_from(size_t offset) const {
    require(body_.size() >= offset + sizeof(T), "The command's length",
            body_.size() - sizeof(uint64_t));
    return *reinterpret_cast<const T*>(&body_[offset]);
  }

  template <class T>
  void append(const T& value) {
    const Bytes bytes = bytes_of(value);
    reply.bytes.insert(reply.bytes.end(), bytes.begin(), bytes.end());
  }

  std::vector<uint8_t> body_;  // After 8 spare bytes, for plain_request().
  std::optional<size_t> core_bytes_;
  std::function<void(Reply)> done_;
  std::exception_ptr lcore_failure_;
};

// A handler shares its call, whose reply goes out when the last holder lets go.
struct Job {
  struct promise_type {
    explicit promise_type(Call& handled) : call(handled.shared_from_this()) {}

    static Job get_return_object() { return {}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() const { call->refuse(std::current_exception()); }

    std::shared_ptr<Call> call;
  };
};

// device.cpp
Job get_context(Call& call);
Job query_device(Call& call);
Job query_port(Call& call);
Job report_refusal(Call& call);
// domains.cpp
Job alloc_pd(Call& call);
Job dealloc_pd(Call& call);
Job alloc_parent_domain(Call& call);
Job alloc_td(Call& call);
Job dealloc_td(Call& call);
// memory.cpp
Job reg_mr(Call& call);
Job rereg_mr(Call& call);
Job alloc_null_mr(Call& call);
Job dereg_mr(Call& call);
Job alloc_mw(Call& call);
Job dealloc_mw(Call& call);
// pages.cpp
Job alter_pages(Call& call);
Job advise_mr(Call& call);
Job finish_errand(Call& call);
// queues.cpp
Job create_comp_channel(Call& call);
Job create_cq(Call& call);
Job stamp_cq(Call& call);
Job resize_cq(Call& call);
Job req_notify_cq(Call& call);
Job destroy_cq(Call& call);
Job create_srq(Call& call);
Job create_xsrq(Call& call);
Job modify_srq(Call& call);
Job query_srq(Call& call);
Job destroy_srq(Call& call);
// queue_pairs.cpp
Job create_qp(Call& call);
Job modify_qp(Call& call);
Job limit_rate(Call& call);
Job order_writes(Call& call);
Job query_qp(Call& call);
Job destroy_qp(Call& call);
Job post_send(Call& call);
// xrc.cpp
Job open_xrcd(Call& call);
Job close_xrcd(Call& call);
Job join_xrc_domain(Call& call);
Job get_srq_number(Call& call);
Job create_xrc_target(Call& call);
Job open_qp(Call& call);
// addresses.cpp
Job create_ah(Call& call);
Job destroy_ah(Call& call);
Job attach_mcast(Call& call);
Job detach_mcast(Call& call);

}  // namespace uroce::verbs
