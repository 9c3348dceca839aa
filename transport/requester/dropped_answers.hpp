// The latest responses that no requester took, so that one which runs out of retries can tell a
// silent peer from one that answers wrongly.
#pragma once

#include <array>

#include "transport/qp_context.hpp"

namespace uroce::transport {

class DroppedAnswers {
 public:
  // Keeps the incident if it is about such a response.
  void note(const Incident& incident, Time now);
  // The latest since that time that seems meant for this QP, which waits for `count` PSNs from
  // `oldest` on.
  std::optional<DroppedAnswer> meant_for(const QpContext& requester, Psn oldest, uint64_t count,
                                         Time since) const;

 private:
  struct Entry {
    DroppedAnswer answer;
    Ip peer;
    Time time;
  };

  std::array<Entry, 16> entries_{};
  uint64_t noted_ = 0;
};

}  // namespace uroce::transport
