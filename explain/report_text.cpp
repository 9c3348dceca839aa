#include <fmt/format.h>

#include "common/printable.hpp"
#include "explain/report.hpp"

namespace uroce::explain {
namespace {

std::string counted(uint64_t count, const char* what) {
  return fmt::format("{} {}{}", count, what, count == 1 ? "" : "s");
}

std::string end_of(const Ip& ip, const Flow* towards) {
  const bool known = towards != nullptr && towards->qpn;
  return known ? fmt::format("{} qp {:#x}", ip.text(), raw(*towards->qpn)) : ip.text();
}

std::string text_of(const Flow& flow, size_t number) {
  std::string text = fmt::format("\nConnection {}: {}  {} {} {}", number, flow.type,
                                 end_of(flow.source, flow.peer), flow.peer ? "<->" : "->",
                                 end_of(flow.destination, &flow));
  if (flow.port) text += fmt::format(", port {}", *flow.port);
  if (flow.mtu != 0) text += fmt::format(", MTU {}", flow.mtu);
  if (*flow.state != 0) text += fmt::format(", {}", flow.state);
  text += fmt::format(", from frame {}\n", flow.first_frame.text());
  for (const Flow* side : {&flow, static_cast<const Flow*>(flow.peer)}) {
    if (side != nullptr && side->totals.frames != 0)
      text += fmt::format("  from {}: {}\n", side->source.text(), summary_of(side->totals));
  }
  return text;
}

std::string text_of(const Finding& finding) {
  std::string text = fmt::format(
      "\nframe {}  {}  {}{} -> {}\n  {}\n", finding.event.frame.text(), describe(finding.reason).id,
      finding.has_bth ? finding.event.label() + "  " : "", finding.source.text(),
      end_of(finding.destination, finding.flow), finding.message);
  if (finding.request) {
    text += fmt::format("  The request is frame {}: {}.\n", finding.request->frame.text(),
                        finding.request->description());
  }
  if (!finding.causes.empty())
    text += finding.causes.size() == 1 ? "  Cause:\n" : "  Causes still possible:\n";
  for (const PossibleCause& cause : finding.causes)
    text += fmt::format("    {}: {}\n", describe(cause.reason).id, cause.text);
  if (!finding.remark.empty()) text += fmt::format("  {}\n", finding.remark);
  if (!finding.fix.empty()) text += fmt::format("  Fix: {}\n", finding.fix);
  return text;
}

}  // namespace

std::string summary_of(const Totals& totals) {
  std::string text = counted(totals.frames, "frame");
  const auto add = [&](uint64_t count, const char* what) {
    if (count != 0) text += ", " + counted(count, what);
  };
  add(totals.sends, "Send");
  add(totals.writes, "Write");
  add(totals.reads, "Read");
  add(totals.atomics, "atomic");
  add(totals.bytes, "payload byte");
  add(totals.retransmitted, "retransmission");
  add(totals.acks, "ACK");
  add(totals.naks, "NAK");
  add(totals.rnr_naks, "RNR NAK");
  add(totals.cnps, "CNP");
  add(totals.ecn_marked, "ECN CE mark");
  return text;
}

std::string as_text(const Analysis& analysis, const std::string& file) {
  const std::vector<const Flow*> connections = analysis.connections();
  std::string text = fmt::format("{}: {} in {:.6f} s, {} of RoCEv2, {}\n", printable(file),
                                 counted(analysis.frames(), "frame"),
                                 static_cast<double>(analysis.duration()) / 1e9,
                                 analysis.counts().roce, counted(connections.size(), "connection"));
  if (const SplitCounts& split = analysis.split_counts(); split.frames != 0) {
    text += fmt::format("{} split into {} packets. Frame N.K is packet K of frame N.\n",
                        counted(split.frames, "long datagram"), split.packets);
  }
  for (size_t i = 0; i < connections.size(); ++i) text += text_of(*connections[i], i + 1);

  const Findings& findings = analysis.findings();
  for (const Finding& finding : findings.shown()) text += text_of(finding);
  if (!analysis.notes().empty()) text += "\nWhat this capture cannot tell:\n";
  for (const std::string& note : analysis.notes()) text += fmt::format("  {}\n", note);

  if (findings.total() == 0) return text + "\nNo findings.\n";
  text += "\n" + counted(findings.total(), "finding");
  const char* separator = ": ";
  for (const auto& [reason, count] : findings.counts())
    text += fmt::format("{}{} {}", std::exchange(separator, ", "), count, describe(reason).id);
  if (findings.shown().size() < findings.total())
    text += fmt::format(". {} are shown; --limit shows more", findings.shown().size());
  return text + ".\n";
}

}  // namespace uroce::explain
