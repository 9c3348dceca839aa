// Writes static regions to their files for persistent Flushes. Each write has a thread, so a slow
// disk holds up only the QP that asked.
#pragma once

#include <deque>
#include <list>
#include <thread>

#include "emulator/host/nic_host.hpp"
#include "mr/errand.hpp"

namespace uroce::emulator {

class FileSyncs final : public mr::Errands {
 public:
  FileSyncs(EventLoop& loop, NicHost& host) : loop_(loop), host_(host) {}

  void start(std::shared_ptr<mr::Errand> errand) override;

 private:
  void run_waiting();
  void finish(const std::shared_ptr<mr::Errand>& errand, int error);

  EventLoop& loop_;
  NicHost& host_;
  std::deque<std::shared_ptr<mr::Errand>> waiting_;
  std::list<std::jthread> threads_;
};

}  // namespace uroce::emulator
