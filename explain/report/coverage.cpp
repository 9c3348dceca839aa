#include "explain/report/coverage.hpp"

#include <fmt/format.h>

namespace uroce::explain {
namespace {

struct DoubtInfo {
  const char* id;
  const char* what;
  const char* text;
};

// In the order of Doubt.
constexpr auto doubt_table = std::to_array<DoubtInfo>({
    {"ack_of_unseen", "answer",
     "past requests that the capture lacks: it missed them, or the responder skipped them"},
    {"ack_of_damaged", "answer",
     "to a request with a wrong ICRC: only the capture's copy was damaged, or the responder does "
     "not check"},
    {"ack_for_response", "plain ACK",
     "with the PSN of a Read or an atomic: for a duplicate, or in place of its response"},
    {"response_unseen", "request",
     "for a Read or an atomic passed by later answers: the response was lost, or never sent"},
    {"resumed_in_middle", "resumed Read",
     "answered with no FIRST or ONLY: that is rxe's way, or a late part of the first answer"},
    {"own_qpn", "connection",
     "whose answers have the responder's own QPN, and are never taken: both QPs have that number "
     "and the answers are lost, or they go to the wrong QP"},
    {"nak_again", "sequence NAK", "repeated: by the network, or by the responder"},
    {"rnr_resend_early", "request",
     "sent again within an RNR timer: the NAK was lost, the network made a copy, or the requester "
     "did not wait"},
    {"nak_unheeded", "sequence NAK",
     "followed only by new requests: it was lost or still under way, the QP had no retry left, or "
     "the requester ignores it"},
});
static_assert(doubt_table.size() == static_cast<size_t>(Doubt::nak_unheeded) + 1);

struct ConnectionCounts {
  uint64_t without_cm = 0;
  uint64_t one_way = 0;
  uint64_t unpaired = 0;
};

ConnectionCounts count_connections(const Analysis& analysis) {
  ConnectionCounts counts;
  for (const Flow* flow : analysis.connections()) {
    if (flow->type == std::string_view("UD")) continue;
    counts.without_cm += flow->by_cm ? 0 : 1;
    if (!flow->direction->is_seen_back()) {
      ++counts.one_way;
    } else if (flow->peer == nullptr) {
      ++counts.unpaired;
    }
  }
  return counts;
}

}  // namespace

std::string counted(uint64_t count, const char* what) {
  return fmt::format("{} {}{}", count, what, count == 1 ? "" : "s");
}

const char* id_of(Doubt doubt) { return doubt_table[static_cast<size_t>(doubt)].id; }

std::vector<PassedOver> passed_over(const Analysis& analysis) {
  constexpr size_t ports_named = 8;
  const FrameCounts counts = analysis.counts();
  std::vector<PassedOver> all;
  const auto add = [&](uint64_t count, const char* what, const std::string& text) {
    if (count != 0) all.push_back({count, counted(count, what) + " " + text});
  };
  uint64_t on_more_ports = 0;
  for (const auto& [port, frames] : counts.on_other_ports) {
    on_more_ports += all.size() < ports_named ? 0 : frames;
    add(all.size() < ports_named ? frames : 0, "frame",
        fmt::format("like RoCEv2, but to UDP port {0}. Use --port {0}.", port));
  }
  add(on_more_ports, "frame", "like RoCEv2, but to yet other UDP ports.");
  add(counts.wrapped, "frame", "with RoCE behind a link or tunnel header that is not known.");
  add(counts.unreadable, "frame", "cut before the BTH's end. Use a snap length of 192 or more.");
  add(counts.unsplit, "long datagram", "to a port other than 4791, where none is split.");
  add(analysis.split_counts().hiding, "long datagram",
      "cut by the snap length: the packets behind the cut are not examined, and no gap or silence "
      "is reported between those hosts. Capture with no snap length.");
  add(analysis.leftovers().undecoded, "frame",
      "of a transport other than RC, UC, UD and XRC: only the ICRC is checked.");
  add(analysis.leftovers().unknown_link, "frame", "of an interface whose link type is not known.");
  add(analysis.leftovers().cut_answers, "response",
      "cut before the AETH's end, so an ACK cannot be told from a NAK. Raise the snap length.");
  add(analysis.leftovers().on_other_network, "frame",
      "of a responder whose requests have another VNI. Each VNI is taken for a network of its "
      "own.");
  add(analysis.leftovers().stray_responses, "response",
      "that fit no request, or those of several QPs: the PSNs are wrong, the QPs run in step, or "
      "the capture lacks the requests.");
  if (all.empty() && counts.rdma() == 0) {
    all.push_back({analysis.frames(),
                   counted(analysis.frames(), "frame") +
                       ", and none of RDMA. An RDMA NIC bypasses the kernel, so capture on its "
                       "RDMA device or on a mirror port."});
  }
  if (!analysis.warning().empty())
    all.push_back({0, "The rest of the file. " + analysis.warning()});
  return all;
}

std::vector<std::string> notes_on(const Analysis& analysis) {
  std::vector<std::string> notes;
  const auto note = [&](uint64_t count, const char* what, const std::string& text) {
    if (count != 0) notes.push_back(counted(count, what) + " " + text);
  };
  for (const auto& [doubt, seen] : analysis.findings().doubts()) {
    const DoubtInfo& info = doubt_table[static_cast<size_t>(doubt)];
    note(seen.count, info.what,
         fmt::format("{}. The first is frame {}.", info.text, seen.first.text()));
  }
  const FrameCounts frames = analysis.counts();
  const ConnectionCounts connections = count_connections(analysis);
  if (!analysis.options().checks_icrc) notes.emplace_back("No ICRC is checked: --icrc ignore.");
  note(frames.unverified, "frame",
       "of RoCE v1 or InfiniBand with a wrong ICRC, before any with a right one: the sender's "
       "fault, or the capture does not keep it.");
  note(frames.cut, "frame", "cut by the snap length: no ICRC to check.");
  note(frames.cut_by_switch, "frame",
       "cut short on the way, as by a mirror port: no ICRC to check.");
  note(analysis.leftovers().cm_cut, "CM message",
       "cut too short to follow. Use a snap length of 192 or more.");
  note(frames.copies, "frame", "seen again, as on another interface or by a mirror: counted once.");
  note(connections.without_cm, "connection",
       "with no CM messages: the first PSN, and what came before the capture, are unknown.");
  note(connections.one_way, "connection",
       "seen in one direction only: the capture cannot tell a silent peer from one that it does "
       "not see.");
  note(connections.unpaired, "flow",
       "not paired, so no answer is held to its request: that takes a response that fits exactly "
       "one QP, and UC has none.");
  note(analysis.leftovers().open_at_end, "flow",
       "with requests open at the end: too soon to call them unanswered.");
  return notes;
}

}  // namespace uroce::explain
