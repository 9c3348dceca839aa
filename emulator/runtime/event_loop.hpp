// The control thread's event loop. It keeps Boost.Asio, which is slow to compile, out of headers.
// A Waiter or Timer that is destroyed never calls back.
#pragma once

#include <functional>
#include <memory>

#include "common/ids.hpp"

namespace boost::asio {
class io_context;
}

namespace uroce::emulator {

using Callback = std::function<void()>;

inline Time current_time() { return std::chrono::steady_clock::now(); }

class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // SIGTERM, SIGINT and SIGHUP stop the loop from now on.
  void stop_on_signals();
  void run();
  void stop();
  // Runs `callback` soon, outside the caller's stack.
  void defer(Callback callback);

  // Until this is called, a callback's exception leaves run(), as a failure to start should. From
  // then on it is logged, and the loop goes on. So a standing wait is renewed before its work.
  void survive_failures() { survives_ = true; }
  // For a callback that does the work of several clients: one's failure must not skip the rest.
  void attempt(const Callback& work) const;

  // For the few files that use Asio themselves.
  boost::asio::io_context& context();

 private:
  struct State;
  std::unique_ptr<State> state_;
  bool survives_ = false;
};

// Waits on a descriptor that it does not own, and that must outlive it. Each wait fires once.
class Waiter {
 public:
  Waiter(EventLoop& loop, int fd);
  Waiter(const Waiter&) = delete;
  ~Waiter();

  void when_readable(Callback callback);
  void when_writable(Callback callback);
  // The other end has gone.
  void when_broken(Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(const Timer&) = delete;
  ~Timer();

  // Replaces the wait that is set. `never` only cancels it.
  void at(Time time, Callback callback);
  void after(Duration delay, Callback callback) { at(current_time() + delay, std::move(callback)); }
  void cancel() { at(never, {}); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace uroce::emulator
