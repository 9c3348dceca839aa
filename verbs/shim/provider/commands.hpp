// How the shim's verbs reach the daemon.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/own_commands.hpp"
#include "verbs/shim/file.hpp"

namespace uroce::shim::provider {

using Which = protocol::ReportRefusal::Which;

// Each returns 0 or an errno, and sets errno too if it fails.
template <class Body, class Response = char>
int ask(const ibv_context* context, uint32_t code, const Body& body, Response* response = nullptr) {
  Answer answer;
  if (const int error = run_uverbs(context->cmd_fd, Command(code, body).bytes(), answer))
    return errno = error;
  if (response != nullptr)
    std::memcpy(response, answer.bytes, std::min(answer.size, sizeof *response));
  return 0;
}

template <class Own, class Response = char>
int ask(const ibv_context* context, const Own& body, Response* response = nullptr) {
  return ask(context, Own::command, body, response);
}

// With that variable, libibverbs takes an object of a dead device for destroyed.
inline bool is_destroyed(int error) {
  return error == 0 || (error == EIO && std::getenv("RDMAV_ALLOW_DISASSOC_DESTROY") != nullptr);
}

inline int refuse(const ibv_context* context, Which which, uint64_t value) {
  ask(context, protocol::ReportRefusal{which, value});
  return errno = protocol::ReportRefusal::meaning_of(which).error;
}

// The same for a verb that returns an object.
inline std::nullptr_t refuse_to_make(const ibv_context* context, Which which, uint64_t value) {
  refuse(context, which, value);
  return nullptr;
}

// A zeroed object that the provider or the shim will free(), unless it is dropped before release().
// A newer libibverbs may look past the fields that our header has, and finds zeros there.
template <class T>
class Made {
 public:
  Made() : object_(static_cast<T*>(std::calloc(1, sizeof(T) + room_for_more))) {}
  Made(const Made&) = delete;
  ~Made() { std::free(object_); }

  explicit operator bool() const { return object_ != nullptr; }
  T* operator->() const { return object_; }
  T* get() const { return object_; }
  T* release() { return std::exchange(object_, nullptr); }

 private:
  static constexpr size_t room_for_more = 1024;

  T* object_;
};

}  // namespace uroce::shim::provider
