// Holds a responder's MSNs to the messages that it has completed.
//
// The judge counts messages from wherever the capture begins, so an MSN is that count plus an
// offset. A fresh answer has the count at its own PSN. The answer to a duplicate may have any later
// one, and the duplicate may have been made behind the point of capture. So each answer gives a
// range for the offset, and all ranges must overlap, in whatever order the answers come.
#pragma once

#include <optional>

#include "explain/position.hpp"

namespace uroce::explain {

class MsnLedger {
 public:
  // The fewest and the most messages that an answer may count.
  struct Count {
    int64_t least = 0;
    int64_t most = 0;
  };

  struct Due {
    uint32_t msn = 0;
    bool is_higher = false;  // Than the one that came.
    const char* bound = "";  // "at least ", "at most ", or nothing if it is exact.
  };

  // No message came before the first that is counted.
  void start_at_zero();
  void forget() { offset_.reset(); }
  // Returns what was due, if `msn` cannot be right. The ledger then goes on from this MSN.
  std::optional<Due> check(uint32_t msn, Count count, bool is_of_read);

 private:
  std::optional<Count> offset_;
  uint32_t latest_ = 0;
  uint32_t standstills_ = 0;
  bool is_trusted_ = false;  // The MSN has been seen to move, or to start.
};

}  // namespace uroce::explain
