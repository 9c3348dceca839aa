#include <fmt/format.h>

#include <ostream>

#include "common/printable.hpp"
#include "explain/input/infiniband.hpp"
#include "explain/report/report.hpp"

namespace uroce::explain {
namespace {

std::string end_of(const std::string& address, const Flow* towards) {
  const bool known = towards != nullptr && towards->qpn;
  return known ? fmt::format("{} qp {:#x}", address, raw(*towards->qpn)) : address;
}

std::string text_of(const Flow& flow, size_t number) {
  std::string text =
      fmt::format("\nConnection {}: {}  {} {} {}", number, flow.type,
                  end_of(address_text(flow.source()), flow.peer), flow.peer ? "<->" : "->",
                  end_of(address_text(flow.destination()), &flow));
  if (const uint32_t vni = flow.direction->hosts.network) text += fmt::format(", VNI {}", vni);
  if (flow.port) text += fmt::format(", port {}", *flow.port);
  if (flow.mtu != 0) text += fmt::format(", MTU {}", flow.mtu);
  if (*flow.state != 0) text += fmt::format(", {}", flow.state);
  text += fmt::format(", from frame {}\n", flow.first_frame.text());
  for (const Flow* side : {&flow, static_cast<const Flow*>(flow.peer)}) {
    if (side == nullptr || side->totals.frames == 0) continue;
    text += fmt::format("  from {}: {}\n", end_of(address_text(side->source()), side->peer),
                        summary_of(side->totals));
  }
  return text;
}

std::string text_of(const Finding& finding) {
  std::string text = fmt::format(
      "\nframe {}  {}  {}{} -> {}\n  {}\n", finding.event.frame.text(), describe(finding.reason).id,
      finding.has_packet ? finding.event.label() + "  " : "", finding.source,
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
  if (finding.rule) {
    const RuleInfo& rule = describe(*finding.rule);
    text += fmt::format("  Rule: {} [{}]\n", rule.sentence, rule.id);
  }
  if (!finding.fix.empty()) text += fmt::format("  Fix: {}\n", finding.fix);
  return text;
}

std::string tally_of(const Findings& findings) {
  std::string text = counted(findings.total(), "finding");
  const char* separator = ": ";
  for (const auto& [reason, count] : findings.counts())
    text += fmt::format("{}{} {}", std::exchange(separator, ", "), count, describe(reason).id);
  if (findings.shown().size() < findings.total())
    text += fmt::format(". {} are shown; --limit shows more", findings.shown().size());
  return text + ".";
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
  if (totals.flushes != 0)
    text += fmt::format(", {} Flush{}", totals.flushes, totals.flushes == 1 ? "" : "es");
  add(totals.bytes, "payload byte");
  add(totals.retransmitted, "retransmission");
  add(totals.acks, "ACK");
  add(totals.naks, "NAK");
  add(totals.rnr_naks, "RNR NAK");
  add(totals.cnps, "CNP");
  add(totals.ecn_marked, "ECN CE mark");
  return text;
}

std::string kinds_of_frames(const Analysis& analysis) {
  const FrameCounts counts = analysis.counts();
  std::string text = fmt::format("{} of RoCEv2", counts.roce);
  if (counts.roce_v1 != 0) text += fmt::format(", {} of RoCE v1", counts.roce_v1);
  if (counts.infiniband != 0) text += fmt::format(", {} of InfiniBand", counts.infiniband);
  if (const uint64_t pauses = analysis.pauses().frames())
    text += ", " + counted(pauses, "pause frame");
  return text;
}

void write_text(std::ostream& out, const Analysis& analysis, const std::string& file) {
  const std::vector<const Flow*> connections = analysis.connections();
  out << fmt::format("{}: {} in {:.6f} s, {}, {}\n", printable(file),
                     counted(analysis.frames(), "frame"),
                     static_cast<double>(analysis.duration()) / 1e9, kinds_of_frames(analysis),
                     counted(connections.size(), "connection"));
  if (const SplitCounts& split = analysis.split_counts(); split.frames != 0) {
    out << fmt::format("{} split into {} packets. Frame N.K is packet K of frame N.\n",
                       counted(split.frames, "long datagram"), split.packets);
  }
  for (size_t i = 0; i < connections.size(); ++i) out << text_of(*connections[i], i + 1);

  const Findings& findings = analysis.findings();
  for (const Finding& finding : findings.shown()) out << text_of(finding);
  const std::vector<std::string> notes = notes_on(analysis);
  if (!notes.empty()) out << "\nWhat this capture cannot tell:\n";
  for (const std::string& note : notes) out << "  " << note << "\n";
  const std::vector<PassedOver> unjudged = passed_over(analysis);
  if (!unjudged.empty()) out << "\nNot judged:\n";
  for (const PassedOver& part : unjudged) out << "  " << part.why << "\n";

  const char* const verdict =
      unjudged.empty() ? "No findings." : "No verdict: the capture was not judged in full.";
  out << "\n" << (findings.total() != 0 ? tally_of(findings) : verdict) << "\n";
}

}  // namespace uroce::explain
