#include "emulator/runtime/event_loop.hpp"

#include <utility>  // Boost 1.74's Asio needs it first.

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "emulator/runtime/log.hpp"

namespace uroce::emulator {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::State {
  asio::io_context context{1};
  asio::signal_set signals{context};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::stop_on_signals() {
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    struct sigaction current {};
    sigaction(signal, nullptr, &current);
    if (signal != SIGHUP || current.sa_handler != SIG_IGN) state_->signals.add(signal);  // nohup
  }
  state_->signals.async_wait([this](const error_code& error, int) {
    if (!error) stop();
  });
}

void EventLoop::run() {
  while (!state_->context.stopped()) attempt([this] { state_->context.run(); });
}

void EventLoop::attempt(const Callback& work) const {
  try {
    work();
  } catch (const std::exception& error) {
    if (!survives_) throw;
    log::warning(std::string("the control thread gave up a task: ") + error.what());
  }
}

asio::io_context& EventLoop::context() { return state_->context; }
void EventLoop::stop() { state_->context.stop(); }
void EventLoop::defer(Callback callback) { asio::post(state_->context, std::move(callback)); }

struct Waiter::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, int fd) : descriptor(context, fd) {}

  void wait(asio::posix::descriptor_base::wait_type type, Callback callback) {
    descriptor.async_wait(
        type, [alive = weak_from_this(), callback = std::move(callback)](const error_code&) {
          if (!alive.expired()) callback();
        });
  }

  asio::posix::stream_descriptor descriptor;
};

Waiter::Waiter(EventLoop& loop, int fd) : state_(std::make_shared<State>(loop.context(), fd)) {}
Waiter::~Waiter() { state_->descriptor.release(); }

void Waiter::when_readable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_read, std::move(callback));
}
void Waiter::when_writable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_write, std::move(callback));
}
void Waiter::when_broken(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_error, std::move(callback));
}

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context) {}

  asio::steady_timer timer;
  uint64_t generation = 0;  // A wait that has already fired cannot be cancelled, only outdated.
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.context())) {}
Timer::~Timer() = default;

void Timer::at(Time time, Callback callback) {
  const uint64_t generation = ++state_->generation;
  state_->timer.expires_at(time);
  if (time == never) return;
  state_->timer.async_wait([weak = std::weak_ptr(state_), generation,
                            callback = std::move(callback)](const error_code&) {
    if (const auto state = weak.lock(); state && state->generation == generation) callback();
  });
}

}  // namespace uroce::emulator
