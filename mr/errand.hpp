// Slow work on registered memory, for which one QP waits while its lcore goes on.
#pragma once

#include <memory>
#include <optional>

#include "common/errand_order.hpp"
#include "common/ids.hpp"

namespace uroce::mr {

class Errands;

struct Errand {
  ErrandOrder order;
  Errands* runner = nullptr;
  Qpn qpn{};
  std::optional<int> error{};  // Once it is over: 0 or an errno.
};

class Errands {
 public:
  virtual ~Errands() = default;
  // On the QP's lcore. When the work is done, that lcore must call Engine::resume() between two
  // passes.
  virtual void start(std::shared_ptr<Errand> errand) = 0;
};

}  // namespace uroce::mr
