// A coroutine that starts when it is awaited, and hands its value or exception to the one waiting.
//
// GCC 12 destroys an argument twice if `?:` makes it within a co_await. So each co_await is kept
// plain: a statement of its own or the value of a variable, with only numbers chosen by `?:`.
#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace uroce::conform {

template <class T>
struct TaskValue {
  void return_value(T given) { value = std::move(given); }
  T take() { return std::move(value); }

  T value{};
};

template <>
struct TaskValue<void> {
  void return_void() {}
  void take() {}
};

template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct Return : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle done) const noexcept {
      return done.promise().waiting;
    }
  };

  struct promise_type : TaskValue<T> {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    Return final_suspend() noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }

    std::coroutine_handle<> waiting = std::noop_coroutine();
    std::exception_ptr exception;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // For the outermost task, which nothing awaits.
  void start() { handle_.resume(); }
  bool is_done() const { return handle_.done(); }

  bool await_ready() const { return false; }
  Handle await_suspend(std::coroutine_handle<> waiting) {
    handle_.promise().waiting = waiting;
    return handle_;
  }
  T await_resume() {
    if (handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
    return handle_.promise().take();
  }

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace uroce::conform
