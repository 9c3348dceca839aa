// Holds one stream of requests to what its NAKs ask of the requester.
//
// A NAK that passes the point of capture may never arrive, and what follows it there may have been
// under way already, or be the network's copy. So no single frame proves anything, and the judge
// decides at the end, from how the requester has behaved throughout.
#pragma once

#include "explain/findings.hpp"

namespace uroce::explain {

class RequesterJudge {
 public:
  RequesterJudge(Flow& requester, Stream& stream, Findings& findings)
      : requester_(requester), stream_(stream), findings_(findings) {}

  void on_response(const Frame& frame, const Event& event);
  // `is_new` if it lies past all earlier requests.
  void on_request(const Request& request, bool is_new);
  void close(Nanoseconds end);

 private:
  // A NAK whose PSN has not been sent since.
  struct OpenNak {
    Position position = 0;
    Event nak{};
    uint64_t messages = 0;  // New ones since.
    Event latest{};
  };

  struct EarlyResend {
    Event nak{};
    Event resend{};
    Position position = 0;
  };

  void judge_rnr_waits();
  void judge_open_nak(Nanoseconds end);

  Flow& requester_;
  Stream& stream_;
  Findings& findings_;
  std::optional<OpenNak> rnr_;
  std::optional<OpenNak> gap_;
  std::optional<EarlyResend> first_early_;
  Nanoseconds longest_pause_ = 0;  // Between two requests before `gap_`. It may be a round trip.
  uint64_t early_resends_ = 0;
  uint64_t timely_resends_ = 0;
  bool has_filled_gap_ = false;
};

}  // namespace uroce::explain
