// The JSON report, and the page, which is that report with timelines and a script that draws it.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "common/json.hpp"
#include "explain/report.hpp"

namespace uroce::explain {
namespace {

// The build wraps each file of page/ in a string literal.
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

// One end of a connection: the QP that `in` goes to, and what it sent in `out`.
Json json_of(const Ip& ip, const Flow* out, const Flow* in) {
  const Totals totals = out != nullptr ? out->totals : Totals{};
  Json json;
  json["ip"] = ip.text();
  json["qpn"] = in != nullptr && in->qpn ? Json(raw(*in->qpn)) : Json();
  for (const auto& [name, count] : {std::pair{"frames", totals.frames},
                                    {"sends", totals.sends},
                                    {"writes", totals.writes},
                                    {"reads", totals.reads},
                                    {"atomics", totals.atomics},
                                    {"payload_bytes", totals.bytes},
                                    {"retransmitted", totals.retransmitted},
                                    {"acks", totals.acks},
                                    {"naks", totals.naks},
                                    {"rnr_naks", totals.rnr_naks},
                                    {"cnps", totals.cnps},
                                    {"ecn_marked", totals.ecn_marked}}) {
    json[name] = count;
  }
  json["summary"] = summary_of(totals);
  return json;
}

Json json_of(const Flow& flow, size_t id) {
  std::map<Reason, uint64_t> findings = flow.findings;
  Nanoseconds end = flow.last_time;
  if (flow.peer != nullptr) {
    for (const auto& [reason, count] : flow.peer->findings) findings[reason] += count;
    end = std::max(end, flow.peer->last_time);
  }
  Json json;
  json["id"] = id;
  json["type"] = flow.type;
  json["paired_by"] = flow.peer == nullptr ? Json() : Json(flow.by_cm ? "cm" : "traffic");
  json["state"] = *flow.state != 0 ? Json(flow.state) : Json();
  json["port"] = flow.port ? Json(*flow.port) : Json();
  json["mtu"] = flow.mtu != 0 ? Json(flow.mtu) : Json();
  json["first_frame"] = flow.first_frame.frame;
  json["start"] = seconds(flow.first_time);
  json["end"] = seconds(end);
  json["ends"].push_back(json_of(flow.source, &flow, flow.peer));
  json["ends"].push_back(json_of(flow.destination, flow.peer, &flow));
  json["finding_counts"] = json_of(findings);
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
  json["source"] = finding.source.text();
  json["destination"] = finding.destination.text();
  if (finding.has_bth) json["packet"] = finding.event.label();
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

Json report_of(const Analysis& analysis, const std::string& file) {
  Json json;
  json["file"] = file;
  json["frames"] = analysis.frames();
  json["roce_frames"] = analysis.counts().roce;
  json["split_frames"] = analysis.split_counts().frames;
  json["split_packets"] = analysis.split_counts().packets;
  json["duration"] = seconds(analysis.duration());
  json["warnings"] = Json::array();
  if (!analysis.warning().empty()) json["warnings"].push_back(analysis.warning());
  json["notes"] = analysis.notes();

  std::unordered_map<const Flow*, size_t> ids;
  Json connections = Json::array();
  for (const Flow* flow : analysis.connections()) {
    ids[flow] = connections.size() + 1;
    if (flow->peer != nullptr) ids[flow->peer] = connections.size() + 1;
    connections.push_back(json_of(*flow, connections.size() + 1));
  }
  json["connections"] = std::move(connections);
  Json findings = Json::array();
  for (const Finding& finding : analysis.findings().shown())
    findings.push_back(json_of(finding, finding.flow ? Json(ids[finding.flow]) : Json()));
  json["findings"] = std::move(findings);
  json["finding_counts"] = json_of(analysis.findings().counts());
  return json;
}

const char* kind_of(const Event& event) {
  if (event.cm_name != nullptr) return "cm";
  return wire::info(event.opcode).is_response() ? "response" : "request";
}

// Rows are arrays, as there are many. page.js names their columns.
void add_timeline(Json& end, const Flow* flow, size_t most_points, bool with_end) {
  static const Timeline none;
  const Timeline& timeline = flow != nullptr ? flow->timeline : none;
  Json events = Json::array();
  for (const Event& event : timeline.events(with_end)) {
    events.push_back(Json::array({event.frame.text(), event.ordinal, seconds(event.time),
                                  kind_of(event), event.resent, event.description()}));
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
}

// Inside a script element only '<' has a meaning, and JSON has it only within strings.
std::string for_script_element(const std::string& json) {
  std::string text;
  for (const char letter : json) text += letter == '<' ? "\\u003c" : std::string_view(&letter, 1);
  return text;
}

}  // namespace

std::string as_json(const Analysis& analysis, const std::string& file) {
  return json_text(report_of(analysis, file), 2) + "\n";
}

std::string as_page(const Analysis& analysis, const std::string& file) {
  constexpr size_t points_on_page = 40'000;
  constexpr size_t connections_with_ends = 2000;
  Json report = report_of(analysis, file);
  const std::vector<const Flow*> connections = analysis.connections();
  const size_t most_points = std::max<size_t>(points_on_page / (connections.size() + 1), 1);
  for (size_t i = 0; i < connections.size(); ++i) {
    Json& ends = report["connections"][i]["ends"];
    add_timeline(ends[0], connections[i], most_points, i < connections_with_ends);
    add_timeline(ends[1], connections[i]->peer, most_points, i < connections_with_ends);
  }
  const std::string data = for_script_element(json_text(report));
  return fmt::format(fmt::runtime(page_html), fmt::arg("style", page_css), fmt::arg("report", data),
                     fmt::arg("script", page_js));
}

}  // namespace uroce::explain
