#include "explain/analysis.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace uroce::explain {
namespace {

const char* type_of(uint8_t opcode) {
  switch (opcode & wire::op::service_mask) {
    case wire::op::rc: return "RC";
    case wire::op::uc: return "UC";
    case wire::op::ud: return "UD";
    default: return nullptr;
  }
}

// The record must hold its IP header.
std::pair<Ip, Ip> addresses_of(const Record& record) {
  const uint8_t* const ip = record.bytes.data();
  if (record.ether_type == wire::ether_type::ipv4)
    return {Ip::from_v4(ip + 12), Ip::from_v4(ip + 16)};
  return {Ip::from_v6(ip + 8), Ip::from_v6(ip + 24)};
}

}  // namespace

Analysis::Analysis(Reader& reader, const Options& options)
    : options_(options), findings_(options.limit, options.for_page) {
  while (const auto record = reader.next()) {
    end_ = std::max(end_, record->time);
    const bool hides_packets = splitter_.split(*record, [this](const Record& packet) {
      if (Frame frame; decoder_.decode(packet, frame)) take(frame);
    });
    if (hides_packets) {
      const auto [source, destination] = addresses_of(*record);
      findings_.excuse_absences(source, destination);
    }
  }
  frames_ = reader.frames();
  warning_ = reader.warning();
  finish();
}

void Analysis::take(const Frame& frame) {
  if (!frame.has_bth) return report_framing(frame, Event::of(frame, 0), nullptr);
  if (frame.dest_qpn == gsi_qpn && take_cm(frame)) return;

  Flow& flow = flows_.of(frame);
  Event event = enter(flow, frame);
  report_framing(frame, event, &flow);
  const char* const type = type_of(frame.opcode);
  if (type != nullptr && (!frame.is_damaged() || flow.totals.frames == 1)) flow.type = type;

  if (!frame.parsed) {
    // Its receiver drops it, so it takes no PSN.
  } else if (frame.opcode == wire::op::cnp) {
    ++flow.totals.cnps;
    findings_.add({.reason = Reason::cnp_seen, .actual = raw(frame.dest_qpn)}, event, &flow);
  } else if (type == nullptr) {
    ++undecoded_;
  } else if ((frame.opcode & wire::op::service_mask) == wire::op::ud) {
    take_datagram(flow, frame, event);
  } else if (frame.info().is_response()) {
    take_response(flow, frame, event);
  } else {
    take_request(flow, frame, event);
  }
  if (options_.for_page) flow.timeline.add(event, ladder_budget_);
}

Event Analysis::enter(Flow& flow, const Frame& frame) {
  constexpr uint8_t congestion_experienced = 3;
  if (flow.totals.frames == 0) {
    flow.first_frame = frame.number;
    flow.first_time = frame.time;
    ++flows_.direction(flow.source, flow.destination).flows;
  }
  flow.last_time = frame.time;
  if ((frame.traffic_class() & 3) == congestion_experienced) ++flow.totals.ecn_marked;
  return Event::of(frame, ++flow.totals.frames);
}

void Analysis::report_framing(const Frame& frame, const Event& event, Flow* flow) {
  for (const Objection& verdict : {std::cref(frame.wrong_icrc), std::cref(frame.malformed)}) {
    Finding* finding = verdict ? findings_.add(*verdict, event, flow) : nullptr;
    if (finding == nullptr) continue;
    finding->source = frame.source;
    finding->destination = frame.destination;
    finding->has_bth = frame.has_bth;
    if (finding->reason == Reason::icrc_mismatch) {
      finding->remark =
          "No usual slip gives this value. The capture cannot tell whether the sender computed it "
          "wrongly or the packet was changed on the way.";
    }
  }
}

void Analysis::take_datagram(Flow& flow, const Frame& frame, const Event& event) {
  if (frame.is_damaged()) return;
  ++flow.totals.sends;
  flow.totals.bytes += frame.payload.size();
  plot(flow.timeline.sent, event, frame.psn.value());
  Objection fault = transport::check_opcode_sequence(frame, {});
  if (!fault) fault = check_size(flow, frame);
  if (fault) findings_.add(*fault, event, &flow);
  if (flow.peer != nullptr || !frame.has_headers) return;
  Flow* back = flows_.find(frame.destination, frame.source, frame.source_qpn);
  if (back != nullptr && back != &flow && back->peer == nullptr &&
      back->type == std::string_view(flow.type))
    Flows::pair(flow, *back);
}

// Without the CM, the first FIRST or MIDDLE packet shows the MTU.
Objection Analysis::check_size(Flow& flow, const Frame& frame) {
  if (auto fault = transport::check_padding(frame)) return fault;
  if (flow.mtu != 0) return transport::check_mtu(frame, flow.mtu);
  if (frame.info().is_last()) return transport::check_mtu(frame, limits::mtu);
  const auto size = static_cast<uint32_t>(frame.payload.size());
  const uint32_t nearest = std::clamp(std::bit_floor(size), least_mtu, limits::mtu);
  if (size == nearest) flow.set_mtu(size);
  return transport::check_mtu(frame, nearest);
}

void Analysis::plot(Sample& sample, const Event& event, Position position) const {
  if (options_.for_page) sample.add({event.time, position, event.frame});
}

void Analysis::finish() {
  for (Flow& flow : flows_.all()) report_unanswered(flow, flow.closed.value_or(end_));
  for (const auto& [key, handshake] : handshakes_) {
    // A peer that sends data has had the message, and has answered it.
    if (!handshake.waiting || handshake.flow->peer->stream || handshake.flow->stream) continue;
    judge_silence(*handshake.flow, *handshake.waiting, handshake.waiting->cm_name, handshake.tries,
                  end_ - handshake.since);
  }
  findings_.sort();
  write_notes();
}

FrameCounts Analysis::counts() const {
  FrameCounts counts = decoder_.counts();
  counts.roce += split_counts().left_out;
  return counts;
}

std::vector<const Flow*> Analysis::connections() const {
  std::vector<const Flow*> firsts;
  for (const Flow& flow : flows_.all()) {
    if (flow.peer == nullptr || flow.index < flow.peer->index) firsts.push_back(&flow);
  }
  return firsts;
}

void Analysis::write_notes() {
  uint64_t one_way = 0;
  uint64_t unpaired = 0;
  uint64_t without_cm = 0;
  for (const Flow* flow : connections()) {
    const bool is_datagram = flow->type == std::string_view("UD");
    if (is_datagram) continue;
    without_cm += flow->by_cm ? 0 : 1;
    if (flows_.direction(flow->destination, flow->source).flows == 0) {
      ++one_way;
    } else if (flow->peer == nullptr) {
      ++unpaired;
    }
  }
  const auto note = [&](uint64_t count, const char* what, const char* text) {
    if (count != 0)
      notes_.push_back(fmt::format("{} {}{} {}", count, what, count == 1 ? "" : "s", text));
  };
  const FrameCounts frames = counts();
  if (frames.roce == 0 && frames.unreadable == 0)
    notes_.emplace_back(
        "There is no RoCEv2 frame here. An RDMA NIC bypasses the kernel, so capture on its RDMA "
        "device or on a mirror port.");
  note(frames.cut, "frame", "cut by the snap length: no ICRC to check.");
  note(frames.unreadable, "frame",
       "cut before the BTH's end: not examined. Use a snap length of 192.");
  note(split_counts().hiding, "long datagram",
       "cut by the snap length: the packets behind the cut are not examined, and no gap or "
       "silence is reported between those hosts. Capture with no snap length.");
  note(cm_cut_, "CM message", "cut too short to follow. Use a snap length of 192.");
  note(frames.copies, "frame", "seen again on another interface: counted once.");
  note(frames.roce_v1, "frame", "of RoCE v1: not examined.");
  note(undecoded_, "frame", "of a transport other than RC, UC and UD: only the ICRC is checked.");
  note(without_cm, "connection",
       "with no CM messages: the first PSN, and what came before the capture, are unknown.");
  note(one_way, "connection",
       "seen in one direction only: the capture cannot tell a silent peer from one that it does "
       "not see.");
  note(unpaired, "flow",
       "not paired: that takes a response that fits exactly one QP, and UC has none.");
  note(open_at_end_, "flow", "with requests open at the end: too soon to call them unanswered.");
}

}  // namespace uroce::explain
