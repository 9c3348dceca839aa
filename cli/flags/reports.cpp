// The commands that tell what has happened, in a daemon or in a capture.
#include "cli/flags/commands.hpp"

namespace uroce::cli {
namespace {

struct ReportFlags {
  bool watch = false;
  bool all = false;
  bool clear = false;
};

void add_daemon_reports(Commands& commands) {
  const auto flags = std::make_shared<ReportFlags>();
  commands.with_device(commands.add(
      commands.app, "status", "Show the ports, their addresses, and all QPs, regions and clients",
      [&commands] { show_status(commands.common); }));
  commands
      .with_device(commands.add(commands.app, "stats", "Show counters",
                                [&commands, flags] { show_stats(commands.common, flags->watch); }))
      .add_flag("--watch", flags->watch, "Show rates for each QP and lcore, every second");
  CLI::App& why =
      commands.add(commands.app, "why", "Show the latest refusals, each with its cause and fix",
                   [&commands, flags] { show_why(commands.common, flags->all, flags->clear); });
  commands.with_device(why).add_flag("--all", flags->all, "Show similar entries too");
  why.add_flag("--clear", flags->clear, "Forget the entries once they are shown");
  commands.add(commands.app, "reasons", "List every reason that `why` and `stats` can give",
               [&commands] { show_reasons(commands.common); });
}

void add_capture(Commands& commands) {
  const auto flags = std::make_shared<CaptureFlags>();
  CLI::App& command =
      commands.add(commands.app, "capture", "Write the devices' frames as pcapng, until Ctrl-C",
                   [&commands, flags] { capture_frames(commands.common, *flags); });
  commands.with_device(command)
      .add_option("-w,--write", flags->file, "The file; - is standard output")
      ->type_name("FILE")
      ->required();
  command.add_option("--qp", flags->qps, "Only this QP, by number or name; repeatable")
      ->type_name("QP");
  command.add_option("--peer", flags->peers, "Only to or from this address; repeatable")
      ->type_name("IP");
  command.add_option("-s,--snaplen", flags->snap_length, "Bytes kept of each frame [0: all]");
  command.add_option("-c,--count", flags->count, "Stop after this many frames")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  command.footer("Example: uroce capture -w - | wireshark -k -i -");
}

void add_explain(Commands& commands) {
  const auto flags = std::make_shared<ExplainFlags>();
  CLI::App& command = commands.add(
      commands.app, "explain", "Check a capture, with no daemon",
      [&commands, flags] { commands.status = explain_capture(commands.common, *flags); });
  command.add_option("file", flags->file,
                     "pcap, pcapng or ERF, gzipped or not; - is standard input");
  command
      .add_option_function<std::string>(
          "--html", [flags](const std::string& page) { flags->html = page; },
          "Make a web page: in PAGE if a capture is named too, else on standard output")
      ->expected(0, 1)
      ->type_name("[PAGE]");
  command.add_option("--limit", flags->limit, "Findings shown of a kind on a connection [10]")
      ->check(CLI::Range(1U, 1000000U));
  command.add_option("--icrc", flags->icrc, "With ignore, judge the rest of each frame [check]")
      ->check(CLI::IsMember({"check", "ignore"}));
  command.add_option("--port", flags->port, "A UDP port that carries RoCEv2, besides 4791")
      ->check(CLI::Range(1, 65535));
  command.footer(
      "The exit status is 0 with no findings, 1 with findings, and 2 if the capture, or some "
      "of its RDMA frames, could not be judged.");
}

}  // namespace

void add_report_commands(Commands& commands) {
  add_daemon_reports(commands);
  add_capture(commands);
  add_explain(commands);
}

}  // namespace uroce::cli
