// One half of a QP waiting for an errand: for pages to come in, or for bytes to reach their file.
#pragma once

#include "mr/errand.hpp"
#include "transport/burst.hpp"

namespace uroce::transport {

class Stall {
 public:
  bool is_on() const { return errand_ && !errand_->error; }
  bool is_for_pages() const { return errand_->order.is_for_pages(); }

  // The packet with that PSN needs the errand. Starts it, unless it has just been run for that
  // packet and settles the matter. Returns the refusal if it has failed.
  Objection await(const mr::Errand& wanted, Psn psn, QpContext& context, Burst& out);
  void forget() { errand_.reset(); }

 private:
  std::shared_ptr<mr::Errand> errand_;
  Psn psn_;
};

}  // namespace uroce::transport
