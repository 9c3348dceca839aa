// What only the end of a capture can decide: silences, and suspicions that no frame has cleared.
#include <algorithm>

#include "explain/analysis.hpp"
#include "explain/judge/requester.hpp"
#include "explain/judge/responder.hpp"

namespace uroce::explain {

void Analysis::finish() {
  for (Flow& flow : flows_.all()) {
    close(flow.former.get(), end_);
    close(flow.stream.get(), end_);
    report_unanswered(flow, flow.closed.value_or(end_));
    doubt_addresses(flow);
  }
  for (const auto& [key, handshake] : handshakes_) {
    // A peer that sends data has had the message, and has answered it.
    if (!handshake.waiting || handshake.flow->peer->stream || handshake.flow->stream) continue;
    judge_silence(*handshake.flow, *handshake.waiting, handshake.waiting->cm_name, handshake.tries,
                  end_ - handshake.since);
  }
  report_misaddressed();
  pauses_.finish(findings_);
  findings_.sort();
}

void Analysis::close(Stream* stream, Nanoseconds end) {
  if (stream == nullptr || !stream->responder) return;
  stream->responder->close();
  if (stream->requester) stream->requester->close(end);
}

void Analysis::report_unanswered(Flow& flow, Nanoseconds end) {
  if (!flow.stream) return;
  const Stream& stream = *flow.stream;
  const auto open = std::ranges::find_if(stream.requests, [&](const Request& request) {
    const Position needed = request.span_is_guess ? request.position + 1 : request.end();
    return request.wants_answer && !request.is_held_up() && needed > stream.answered;
  });
  if (open == stream.requests.end()) return;
  const Direction* const back = flow.direction->back;
  // A response that fits several flows, or none, may have been this one's.
  if ((flow.peer == nullptr || !flow.peer->qpn) && back != nullptr &&
      back->latest_stray > open->first_frame)
    return;
  // Retries prove silence only for the last thing sent: earlier ones may have been answered unseen.
  if (!flow.direction->is_seen_back() && stream.requests.back().tries == 1) return;
  judge_silence(flow, open->event, "request", open->silent_tries, end - open->silent_since);
}

// Silence is a finding only if an answer would have shown, and had the time to.
void Analysis::judge_silence(Flow& flow, const Event& event, const char* what, uint32_t tries,
                             Nanoseconds waited) {
  constexpr Nanoseconds least_wait = 100'000'000;
  constexpr uint32_t telling_tries = 3;
  const bool sees_answers = flow.direction->is_seen_back();
  // Probes follow one another within a few round trips, so even many of them need this time.
  const bool is_overdue = std::max<Nanoseconds>(waited, 0) / 4 >= flow.slowest_answer;
  if (!is_overdue || (tries < telling_tries && !(sees_answers && waited >= least_wait))) {
    leftovers_.open_at_end += sees_answers ? 1 : 0;
    return;
  }
  const auto milliseconds = static_cast<uint64_t>(std::max<Nanoseconds>(waited, 0) / 1'000'000);
  Finding* finding =
      findings_.add({Reason::request_unanswered, milliseconds, tries, 0, what}, event, &flow);
  if (finding != nullptr && !sees_answers) {
    finding->remark =
        "The capture has nothing from the peer, but the retries show that the sender was still "
        "waiting.";
  }
}

// The response's flow has no peer. It may be meant for a connection that is known, if it answers
// an open request there, and has the responder's own QPN or comes from the responder's UDP port.
void Analysis::suspect_address(Flow& flow, const Frame& frame, const Event& event) {
  const Direction* const back = flow.direction->back;
  if (back == nullptr || frame.is_damaged() || misaddressed_.contains(flow.index)) return;
  for (Flow* requester : {flows_.find(back, frame.dest_qpn), back->latest_asker}) {
    if (requester == nullptr || requester->peer == nullptr || !requester->peer->qpn ||
        !requester->stream) {
      continue;
    }
    const Responses* const usual = requester->peer->responses.get();
    const bool is_from_responder = requester->qpn == frame.dest_qpn ||
                                   (usual != nullptr ? usual->source_port == frame.source_port
                                                     : requester->peer->first_psn.has_value());
    const Position position = requester->stream->locate(frame.psn);
    const Request* const request = requester->stream->find(position);
    if (is_from_responder && request != nullptr && position >= requester->stream->answered)
      misaddressed_.try_emplace(flow.index,
                                Misaddressed{requester, event, request->event, position});
  }
}

void Analysis::doubt_addresses(const Flow& flow) {
  constexpr uint32_t telling_tries = 3;
  if (flow.peer == nullptr) {
    if (flow.responses && flows_.has_way_back_elsewhere(*flow.direction))
      leftovers_.on_other_network += flow.totals.frames;
    // A lone one may answer a request from just before the capture.
    const Direction* const back = flow.direction->back;
    if (flow.responses && flow.responses->unpaired > 1 && back != nullptr &&
        back->unpaired.size() > (back == flow.direction && flow.listed_psn ? 1 : 0)) {
      leftovers_.stray_responses += flow.responses->unpaired;
    }
    return;
  }
  if (flow.by_cm || !flow.stream || flow.qpn != flow.peer->qpn) return;
  // The requester has never got past its first request, although each try was answered.
  const Request& first = flow.stream->requests.front();
  if (first.position == flow.stream->first && first.tries >= telling_tries &&
      first.end() <= flow.stream->answered && flow.stream->requests.back().tries > 1 &&
      flow.peer->totals.acks >= first.tries) {
    findings_.doubt(Doubt::own_qpn, flow.peer->first_frame);
  }
}

// The suspicion holds if no other connection has turned up that could own the response.
void Analysis::report_misaddressed() {
  for (const auto& [index, suspect] : misaddressed_) {
    Flow& flow = flows_.all()[index];
    const Flow& requester = *suspect.requester;
    if (flow.peer != nullptr || flow.stream || !requester.direction->unpaired.empty()) continue;
    // Another number may be a connection's whose requests came before the capture.
    if (flow.qpn != requester.qpn && requester.stream->answered > suspect.position) continue;
    const char* const whose = flow.qpn == requester.qpn ? "the responder's own number"
                                                        : "of which the capture has no other sign";
    const Refusal refusal{Reason::response_qpn_wrong, raw(requester.peer->qpn.value_or(Qpn{})),
                          raw(flow.qpn.value_or(Qpn{})), 0, whose};
    if (Finding* finding = findings_.accuse(Rule::answer_qpn, refusal, suspect.response, flow)) {
      finding->remark = "It answers frame " + suspect.request.frame.text() + ": " +
                        suspect.request.description() + ". Responses to this QP in all: " +
                        std::to_string(flow.responses->unpaired) + ".";
    }
  }
}

}  // namespace uroce::explain
