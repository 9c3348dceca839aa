// The errands that the shim's threads run, as only the program can fault its pages in or write them
// to their file. It belongs to the context's lcore.
#pragma once

#include <deque>
#include <map>

#include "common/context_page.hpp"
#include "transport/engine.hpp"

namespace uroce::verbs {

class ProgramErrands final : public mr::Errands {
 public:
  explicit ProgramErrands(ErrandBoard& board) : board_(board) {}

  void start(std::shared_ptr<mr::Errand> errand) override;
  // For one that no QP waits for. It is left out if it would have to wait.
  void suggest(const ErrandOrder& order);
  void finish(uint32_t number, int error, transport::Engine& engine);
  // The program is going. XRC_RECV QPs of others may wait for it.
  void fail_all(transport::Engine& engine);

 private:
  void post_waiting();
  void post(std::shared_ptr<mr::Errand> errand);

  ErrandBoard& board_;
  uint32_t next_number_ = 0;
  std::map<uint32_t, std::shared_ptr<mr::Errand>> posted_;
  std::deque<std::weak_ptr<mr::Errand>> waiting_;  // A QP that is reset lets go of its own.
};

}  // namespace uroce::verbs
