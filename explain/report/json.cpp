// The JSON report, and the page, which is that report with timelines and a script that draws it.
#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include "common/json.hpp"
#include "explain/input/infiniband.hpp"
#include "explain/report/report.hpp"

namespace uroce::explain {
namespace {

// The build wraps the files of page/ in string literals.
constexpr std::string_view page_html =
#include "explain/page/page.html.inc"
    ;
constexpr std::string_view page_css =
#include "explain/page/page.css.inc"
    ;
constexpr std::string_view page_js =
#include "explain/page/page.js.inc"
    ;

double seconds(Nanoseconds time) { return static_cast<double>(time) / 1e9; }

Json json_of(const std::map<Reason, uint64_t>& counts) {
  Json json = Json::object();
  for (const auto& [reason, count] : counts) json[describe(reason).id] = count;
  return json;
}

template <class T>
std::string or_null(bool is_known, const T& value) {
  return is_known ? fmt::to_string(value) : "null";
}

std::string quoted_or_null(const char* word) {
  return *word != 0 ? fmt::format("\"{}\"", word) : "null";
}

// One end of a connection: the QP that `in` goes to, and what it sent in `out`.
std::string end_as_json(const Ip& ip, const Flow* out, const Flow* in) {
  const Totals totals = out != nullptr ? out->totals : Totals{};
  const std::optional<Qpn> qpn = in != nullptr ? in->qpn : std::nullopt;
  return fmt::format(
      R"({{"ip": "{}", "qpn": {}, "frames": {}, "sends": {}, "writes": {}, "reads": {}, )"
      R"("atomics": {}, "flushes": {}, "payload_bytes": {}, "retransmitted": {}, "acks": {}, )"
      R"("naks": {}, "rnr_naks": {}, "cnps": {}, "ecn_marked": {}, "summary": "{}"}})",
      address_text(ip), or_null(qpn.has_value(), raw(qpn.value_or(Qpn{}))), totals.frames,
      totals.sends, totals.writes, totals.reads, totals.atomics, totals.flushes, totals.bytes,
      totals.retransmitted, totals.acks, totals.naks, totals.rnr_naks, totals.cnps,
      totals.ecn_marked, summary_of(totals));
}

// A tree of Json for each of very many connections would take most of a run's time. None of these
// strings comes from the file, so none needs an escape.
std::string connection_as_json(const Flow& flow, size_t id) {
  std::map<Reason, uint64_t> findings = flow.findings;
  Nanoseconds end = flow.last_time;
  if (flow.peer != nullptr) {
    for (const auto& [reason, count] : flow.peer->findings) findings[reason] += count;
    end = std::max(end, flow.peer->last_time);
  }
  std::string counts;
  for (const auto& [reason, count] : findings)
    counts += fmt::format("{}\"{}\": {}", counts.empty() ? "" : ", ", describe(reason).id, count);
  const uint32_t vni = flow.direction->hosts.network;
  const char* const paired_by = flow.by_cm ? "cm" : "traffic";
  return fmt::format(
      R"({{"id": {}, "type": "{}", "paired_by": {}, "state": {}, "port": {}, "mtu": {}, "vni": {}, )"
      R"("first_frame": {}, "start": {:.9f}, "end": {:.9f}, "ends": [{}, {}], )"
      R"("finding_counts": {{{}}}}})",
      id, flow.type, quoted_or_null(flow.peer != nullptr ? paired_by : ""),
      quoted_or_null(flow.state), or_null(flow.port.has_value(), flow.port.value_or(0)),
      or_null(flow.mtu != 0, flow.mtu), or_null(vni != 0, vni), flow.first_frame.frame,
      seconds(flow.first_time), seconds(end), end_as_json(flow.source(), &flow, flow.peer),
      end_as_json(flow.destination(), flow.peer, &flow), counts);
}

Json json_of(const Pauses::Tally& tally) {
  Json json;
  json["source"] = tally.sender.text();
  json["priority"] = tally.priority == Pauses::whole_link ? Json() : Json(tally.priority);
  json["pauses"] = tally.pauses;
  json["resumes"] = tally.resumes;
  json["quanta"] = tally.quanta;
  return json;
}

void add_frame_number(Json& json, const FrameNumber& number) {
  json["frame"] = number.frame;
  if (number.segment != 0) json["segment"] = number.segment;
}

Json json_of(const Finding& finding, const Json& connection) {
  Json json;
  json["reason"] = describe(finding.reason).id;
  json["message"] = finding.message;
  add_frame_number(json, finding.event.frame);
  json["time"] = seconds(finding.event.time);
  json["connection"] = connection;
  json["source"] = finding.source;
  json["destination"] = finding.destination;
  if (finding.has_packet) json["packet"] = finding.event.label();
  if (finding.rule) {
    json["rule"] = describe(*finding.rule).id;
    json["rule_text"] = describe(*finding.rule).sentence;
  }
  if (finding.request) {
    add_frame_number(json["request"], finding.request->frame);
    json["request"]["packet"] = finding.request->description();
  }
  for (const PossibleCause& cause : finding.causes) {
    Json& entry = json["causes"].emplace_back();
    entry["reason"] = describe(cause.reason).id;
    entry["message"] = cause.text;
  }
  if (!finding.remark.empty()) json["remark"] = finding.remark;
  if (!finding.fix.empty()) json["fix"] = finding.fix;
  return json;
}

// `connections` is in the order of their flows.
size_t id_among(const std::vector<const Flow*>& connections, const Flow& flow) {
  const uint32_t index = flow.peer != nullptr ? std::min(flow.index, flow.peer->index) : flow.index;
  return std::ranges::lower_bound(connections, index, {}, &Flow::index) - connections.begin() + 1;
}

// All but the connections themselves.
Json report_of(const Analysis& analysis, const std::vector<const Flow*>& connections,
               const std::string& file) {
  const FrameCounts counts = analysis.counts();
  Json json;
  json["file"] = file;
  json["frames"] = analysis.frames();
  json["roce_frames"] = counts.roce;
  json["roce_v1_frames"] = counts.roce_v1;
  json["infiniband_frames"] = counts.infiniband;
  json["pause_frames"] = analysis.pauses().frames();
  json["copied_frames"] = counts.copies;
  json["split_frames"] = analysis.split_counts().frames;
  json["split_packets"] = analysis.split_counts().packets;
  json["duration"] = seconds(analysis.duration());
  json["warnings"] = Json::array();
  if (!analysis.warning().empty()) json["warnings"].push_back(analysis.warning());
  json["notes"] = notes_on(analysis);
  json["not_judged"] = Json::array();
  for (const PassedOver& part : passed_over(analysis)) {
    json["not_judged"].push_back({{"frames", part.frames}, {"message", part.why}});
    json["notes"].push_back(part.why);
  }
  json["doubt_counts"] = Json::object();
  for (const auto& [doubt, seen] : analysis.findings().doubts())
    json["doubt_counts"][id_of(doubt)] = seen.count;
  json["pauses"] = Json::array();
  for (const auto& [key, tally] : analysis.pauses().tallies())
    json["pauses"].push_back(json_of(tally));

  Json findings = Json::array();
  for (const Finding& finding : analysis.findings().shown()) {
    findings.push_back(
        json_of(finding, finding.flow ? Json(id_among(connections, *finding.flow)) : Json()));
  }
  json["findings"] = std::move(findings);
  json["finding_counts"] = json_of(analysis.findings().counts());
  return json;
}

const char* kind_of(const Event& event) {
  if (event.cm_name != nullptr) return "cm";
  return wire::info(event.opcode).is_response() ? "response" : "request";
}

// Such as "BTH=0a00ffff...;RETH=...".
std::string packed_headers(const Event& event) {
  std::string text;
  if (!event.headers) return text;
  event.headers->for_each([&](const char* name, Bytes bytes) {
    text += fmt::format("{}{}={:02x}", text.empty() ? "" : ";", name, fmt::join(bytes, ""));
  });
  return text;
}

Json json_of(const Histogram& histogram, size_t most_bins) {
  const Histogram shown = histogram.within(static_cast<int64_t>(std::max<size_t>(most_bins, 4)));
  Json bins = Json::array();
  for (const Histogram::Bin& bin : shown.bins()) bins.push_back(Json::array({bin.index, bin.sum}));
  return {{"width", seconds(shown.width())}, {"bins", std::move(bins)}};
}

// Rows are arrays, as there are many. page.js names their columns.
void add_timeline(Json& end, const Flow* flow, size_t most_points) {
  static const Timeline none;
  const Timeline& timeline = flow != nullptr && flow->timeline ? *flow->timeline : none;
  Json events = Json::array();
  for (const Event& event : timeline.events()) {
    events.push_back(
        Json::array({event.frame.text(), event.ordinal, seconds(event.time), kind_of(event),
                     event.resent, event.description(), event.flags(), packed_headers(event)}));
  }
  end["events"] = std::move(events);
  for (const auto& [name, sample] : {std::pair{"sent", &timeline.sent},
                                     {"resent", &timeline.resent},
                                     {"answered", &timeline.answered}}) {
    Json points = Json::array();
    for (const Point& point : sample->points(most_points))
      points.push_back(Json::array({seconds(point.time), point.position, point.frame.text()}));
    if (points.size() < sample->offered()) end["sampled"] = true;
    end[name] = std::move(points);
  }
  end["bytes_over_time"] = json_of(timeline.bytes, most_points);
  end["cnps_over_time"] = json_of(timeline.cnps, most_points);
}

bool is_drawn(const Flow* flow) {
  return flow->timeline || (flow->peer != nullptr && flow->peer->timeline);
}

// Inside a script element only '<' has a meaning, and JSON has it only within strings.
std::string for_script_element(const std::string& json) {
  std::string text;
  for (const char letter : json) text += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  return text;
}

}  // namespace

void write_json(std::ostream& out, const Analysis& analysis, const std::string& file) {
  const std::vector<const Flow*> connections = analysis.connections();
  const std::string rest = json_text(report_of(analysis, connections, file), 2);
  out << std::string_view(rest).substr(0, rest.rfind('\n')) << ",\n  \"connections\": [";
  for (size_t i = 0; i < connections.size(); ++i)
    out << (i == 0 ? "\n    " : ",\n    ") << connection_as_json(*connections[i], i + 1);
  out << "\n  ]\n}\n";
}

void write_page(std::ostream& out, const Analysis& analysis, const std::string& file) {
  constexpr size_t points_on_page = 40'000;
  constexpr size_t pause_bins = 1024;
  const std::vector<const Flow*> connections = analysis.connections();
  const size_t drawn = std::ranges::count_if(connections, is_drawn);
  const size_t most_points = std::max<size_t>(points_on_page / (drawn + 1), 1);
  Json shown = Json::array();
  for (size_t i = 0; i < connections.size(); ++i) {
    if (!is_drawn(connections[i])) continue;
    Json& ends =
        shown.emplace_back(Json::parse(connection_as_json(*connections[i], i + 1)))["ends"];
    add_timeline(ends[0], connections[i], most_points);
    add_timeline(ends[1], connections[i]->peer, most_points);
  }
  Json report = report_of(analysis, connections, file);
  report["notes"] = notes_on(analysis);
  report["kinds_of_frames"] = kinds_of_frames(analysis);
  report["pauses_over_time"] = json_of(analysis.pauses().over_time(), pause_bins);
  report["connection_count"] = connections.size();
  report["connections"] = std::move(shown);
  out << fmt::format(fmt::runtime(page_html), fmt::arg("style", page_css),
                     fmt::arg("report", for_script_element(json_text(report))),
                     fmt::arg("script", page_js));
}

}  // namespace uroce::explain
