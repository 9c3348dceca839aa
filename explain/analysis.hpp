// Follows a capture's frames, one at a time, to its connections and findings.
#pragma once

#include "explain/findings.hpp"
#include "explain/flows.hpp"
#include "explain/input/reader.hpp"
#include "explain/input/splitter.hpp"
#include "explain/input/unwrapper.hpp"
#include "explain/pauses.hpp"
#include "transport/cm/message.hpp"

namespace uroce::explain {

struct Options {
  unsigned limit = 10;    // Findings kept for one reason on one flow.
  bool for_page = false;  // Keep timelines.
  bool checks_icrc = true;
  uint16_t port = wire::roce_port;  // It carries RoCEv2 too.
};

// What was seen but only partly followed.
struct Leftovers {
  uint64_t undecoded = 0;  // Frames of transports other than RC, UC, UD and XRC.
  uint64_t unknown_link = 0;
  uint64_t cut_answers = 0;       // They lack their AETH.
  uint64_t on_other_network = 0;  // Responses, whose requests have another VNI.
  uint64_t cm_cut = 0;            // CM messages whose fields the snap length cut off.
  uint64_t stray_responses = 0;   // Never paired, although their sender's requests are there.
  uint64_t open_at_end = 0;       // Flows whose last requests may yet have been answered.
};

class Analysis {
 public:
  explicit Analysis(const Options& options);
  // Of a whole file. At one of the limits it stops, and has what came before.
  Analysis(Reader& reader, const Options& options);
  Analysis(const Analysis&) = delete;

  // Throws LimitReached.
  void add(const CapturedFrame& captured);
  // After the last frame.
  void finish();

  const Options& options() const { return options_; }
  // The earlier flow of each connection; the other is its peer, if it has one.
  std::vector<const Flow*> connections() const;
  const Findings& findings() const { return findings_; }
  const Pauses& pauses() const { return pauses_; }
  FrameCounts counts() const;
  const SplitCounts& split_counts() const { return splitter_.counts(); }
  const Leftovers& leftovers() const { return leftovers_; }
  uint64_t frames() const { return frames_; }
  Nanoseconds duration() const { return end_; }
  // Why the file ended early, or empty.
  const std::string& warning() const { return warning_; }
  // More of the file follows, which was not read.
  bool has_stopped() const { return has_stopped_; }

 private:
  // A CM exchange, under each side's address and communication id.
  struct Handshake {
    Flow* flow = nullptr;  // From that side.
    uint64_t transaction = 0;
    uint32_t sent = 0;  // A bit for each cm::Type.
    std::optional<Event> waiting{};
    uint32_t tries = 0;
    Nanoseconds since = 0;
  };

  // A response to what may be the wrong QP, until the capture's end shows whether it was.
  struct Misaddressed {
    Flow* requester = nullptr;
    Event response{};
    Event request{};
    Position position = 0;
  };

  // analysis.cpp
  void take(const Frame& frame);
  Event enter(Flow& flow, const Frame& frame);
  void leave(Flow& flow, const Frame& frame, const Event& event);
  void report_framing(const Frame& frame, const Event& event, Flow* flow);
  void take_datagram(Flow& flow, const Frame& frame, const Event& event);
  Objection check_size(Flow& flow, const Frame& frame);
  static void plot(Flow& flow, Sample Timeline::*sample, const Event& event, Position position);

  // requests.cpp
  void take_request(Flow& flow, const Frame& frame, Event& event);
  void choose_stream(Flow& flow, const Frame& frame);
  void restart(Flow& flow, Position position);
  void restart_if_counted_afresh(Flow& flow, const Frame& response);
  void report_place(Flow& flow, const Request& request, Event& event);
  void take_new_request(Flow& flow, const Frame& frame, const Event& event, Request request);
  void take_other_request(Flow& flow, const Frame& frame, Event& event, Request request,
                          Request& earlier, const char* difference);
  void take_repeat(Flow& flow, const Frame& frame, Event& event, const Request& request,
                   Request& earlier);
  void report_resend(Flow& flow, Event& event, const Request* earlier);
  Objection check_request(Flow& flow, const Frame& frame, Position position);

  // endings.cpp
  static void close(Stream* stream, Nanoseconds end);
  void report_unanswered(Flow& flow, Nanoseconds end);
  void judge_silence(Flow& flow, const Event& event, const char* what, uint32_t tries,
                     Nanoseconds waited);
  void suspect_address(Flow& flow, const Frame& frame, const Event& event);
  void report_misaddressed();
  void doubt_addresses(const Flow& flow);

  // responses.cpp
  void take_response(Flow& flow, const Frame& frame, const Event& event);
  Stream* stream_answered_by(Flow& flow, const Frame& frame, const Event& event);
  void judge_response(Flow& requester, const Frame& frame, const Event& event);
  void take_progress(Flow& requester, const Frame& frame, const Event& event);
  void take_read_response(Flow& flow, const Frame& frame, const Event& event, Stream* stream);
  void report_response_gap(Flow& flow, const Frame& frame, const Event& event, Stream* stream);
  void take_nak(Flow& flow, const Frame& frame, const Event& event, Stream* stream);
  void report_rnr_storm(Flow& flow, const Event& event);

  // handshakes.cpp
  bool take_cm(const Frame& frame);
  Handshake& handshake_for(const Frame& frame, const cm::Message& message);
  void advance(Handshake& own, const cm::Message& message, const Event& event);

  Options options_;
  Unwrapper unwrapper_;
  Splitter splitter_;
  Decoder decoder_;
  Flows flows_;
  Findings findings_;
  Pauses pauses_;
  std::map<std::pair<cm::Id, Hosts>, Handshake> handshakes_;
  Handshake anonymous_;                            // For a message whose sender gives no id.
  std::map<uint32_t, Misaddressed> misaddressed_;  // By the index of the response's flow.
  size_t ladder_budget_ = 40'000;
  uint64_t frames_ = 0;
  Nanoseconds end_ = 0;
  Leftovers leftovers_;
  std::string warning_;
  bool has_stopped_ = false;
};

}  // namespace uroce::explain
