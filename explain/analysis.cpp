#include "explain/analysis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "explain/input/infiniband.hpp"

namespace uroce::explain {
namespace {

const char* type_of(uint8_t opcode) {
  switch (opcode & wire::op::service_mask) {
    case wire::op::rc: return "RC";
    case wire::op::uc: return "UC";
    case wire::op::ud: return "UD";
    case wire::op::xrc: return "XRC";
    default: return nullptr;
  }
}

// The record must hold its IP header.
Hosts hosts_of(const Record& record) {
  const uint8_t* const ip = record.bytes.data();
  if (record.ether_type == wire::ether_type::ipv4)
    return {Ip::from_v4(ip + 12), Ip::from_v4(ip + 16), record.network};
  return {Ip::from_v6(ip + 8), Ip::from_v6(ip + 24), record.network};
}

}  // namespace

Analysis::Analysis(const Options& options)
    : options_(options),
      unwrapper_(options.port, options.for_page),
      decoder_(options.port, options.checks_icrc),
      findings_(options.limit, options.for_page) {}

Analysis::Analysis(Reader& reader, const Options& options) : Analysis(options) {
  while (const auto captured = reader.next()) {
    try {
      add(*captured);
    } catch (const LimitReached& limit) {
      warning_ = fmt::format("The capture is read no further than frame {}: {}.", captured->number,
                             limit.what());
      has_stopped_ = true;
      break;
    }
  }
  if (!has_stopped_) {
    warning_ = reader.warning();
    has_stopped_ = reader.has_unread_rest();
  }
  finish();
}

void Analysis::add(const CapturedFrame& captured) {
  ++frames_;
  end_ = std::max(end_, captured.time);
  if (captured.link != LinkType::ethernet && captured.link != LinkType::none &&
      !can_unwrap(captured.link)) {
    ++leftovers_.unknown_link;
    return;
  }
  const Record record = unwrapper_.unwrap(captured);
  if (record.ether_type == content::mac_control && pauses_.take(record, findings_)) return;
  const Headers* const outer = options_.for_page ? &unwrapper_.headers() : nullptr;
  const bool hides_packets = splitter_.split(record, [&](const Record& packet) {
    if (Frame frame; decoder_.decode(packet, outer, frame)) take(frame);
  });
  if (!hides_packets) return;
  Direction& direction = flows_.direction(hosts_of(record));
  direction.hides_packets = true;
  if (direction.back != nullptr) direction.back->hides_packets = true;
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
    if (flow.timeline) flow.timeline->cnps.add(frame.time, 1);
    findings_.add({.reason = Reason::cnp_seen, .actual = raw(frame.dest_qpn)}, event, &flow);
  } else if (type == nullptr) {
    ++leftovers_.undecoded;
  } else if ((frame.opcode & wire::op::service_mask) == wire::op::ud) {
    take_datagram(flow, frame, event);
  } else if (frame.info().is_response()) {
    take_response(flow, frame, event);
  } else {
    take_request(flow, frame, event);
  }
  leave(flow, frame, event);
}

Event Analysis::enter(Flow& flow, const Frame& frame) {
  constexpr uint32_t flows_drawn = 4000;  // And those with a finding that is shown.
  if (flow.totals.frames == 0) {
    flow.first_frame = frame.number;
    flow.first_time = frame.time;
    ++flow.direction->flows;
    if (options_.for_page && flow.index < flows_drawn && !flow.timeline)
      flow.timeline = std::make_unique<Timeline>();
  }
  flow.last_time = frame.time;
  if (frame.met_congestion()) ++flow.totals.ecn_marked;
  return Event::of(frame, ++flow.totals.frames);
}

void Analysis::leave(Flow& flow, const Frame& frame, const Event& event) {
  if (!flow.timeline) return;
  flow.timeline->add(event, ladder_budget_);
  if (event.cm_name == nullptr && frame.opcode != wire::op::cnp)
    flow.timeline->bytes.add(frame.time, frame.payload.size());
}

void Analysis::report_framing(const Frame& frame, const Event& event, Flow* flow) {
  for (const Objection& verdict : {std::cref(frame.wrong_icrc), std::cref(frame.malformed)}) {
    Finding* finding = verdict ? findings_.add(*verdict, event, flow) : nullptr;
    if (finding == nullptr) continue;
    finding->source = address_text(frame.source);
    finding->destination = address_text(frame.destination);
    finding->has_packet = frame.has_bth;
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
  plot(flow, &Timeline::sent, event, frame.psn.value());
  Objection fault = transport::check_opcode_sequence(frame, {});
  if (!fault) fault = check_size(flow, frame);
  if (fault) findings_.add(*fault, event, &flow);
  if (flow.peer != nullptr || !frame.has_headers) return;
  Flow* back = flows_.find(flow.direction->back, frame.source_qpn);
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

void Analysis::plot(Flow& flow, Sample Timeline::*sample, const Event& event, Position position) {
  if (flow.timeline) (*flow.timeline.*sample).add({event.time, position, event.frame});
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

}  // namespace uroce::explain
