// Answers GET /metrics over HTTP, on the control thread and without ever blocking it.
#pragma once

#include <list>

#include "common/fd.hpp"
#include "emulator/config/metrics_address.hpp"
#include "emulator/runtime/event_loop.hpp"

namespace uroce::emulator {

class MetricsServer {
 public:
  // Makes the page, and passes it on.
  using Source = std::function<void(std::function<void(const std::string&)>)>;

  // Takes the address, or throws. With none, there is no server.
  MetricsServer(EventLoop& loop, const std::optional<MetricsAddress>& address);
  MetricsServer(const MetricsServer&) = delete;
  ~MetricsServer();

  void start(Source source);

 private:
  class Connection;

  void wait();
  void accept_one();
  void request_page();

  EventLoop& loop_;
  Fd listener_;
  std::optional<Waiter> waiter_;
  Timer pause_;
  Source source_;
  std::list<std::shared_ptr<Connection>> connections_;  // Oldest first.
  bool making_page_ = false;
};

}  // namespace uroce::emulator
