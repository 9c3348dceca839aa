// The command line, but for the commands that have a file of their own here.
#include "cli/flags/commands.hpp"
#include "common/limits.hpp"

namespace uroce::cli {
namespace {

class CommandLine : Commands {
 public:
  CommandLine() {
    app.set_version_flag("--version", "uroce " UROCE_VERSION);
    app.require_subcommand(0, 1);
    add_common(app, true);
    add_serve();
    add_run();
    add_devices();
    add_faults();
    add_reports();
    add_capture();
    add_explain();
    add_target_commands(*this);
    add_conform_command(*this);
    add_doctor();
  }

  int run(int argc, char** argv) {
    // What follows "--" belongs to EAL or to the program to run, whatever it looks like.
    char** const end = argv + argc;
    char** const dashes =
        passes_words_on(argv + 1, end) ? std::find(argv + 1, end, std::string_view("--")) : end;
    has_dashes_ = dashes != end;
    if (has_dashes_) rest_.assign(dashes + 1, end);
    try {
      app.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    if (!action) {
      std::fputs(app.help().c_str(), stderr);
      return 2;
    }
    action();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write the output");
    return status;
  }

 private:
  bool passes_words_on(char** word, char** end) {
    for (; word != end; ++word) {
      const std::string name = *word;
      if (!app.get_subcommands([&](CLI::App* known) { return known->check_name(name); }).empty())
        return name == "run" || name == "serve" || name == "doctor";
    }
    return false;
  }

  static void add_link_flags(CLI::App& command, LinkFlags& link) {
    command.add_option("--rate", link.rate, "Of each device's link to the switch, such as 1Gb/s")
        ->type_name("RATE");
    command.add_option("--delay", link.delay, "Of each such link, one way, such as 5us")
        ->type_name("TIME");
  }

  // Those that say what the device needs of the machine.
  void add_device_flags(CLI::App& command) {
    command.add_option("-c,--config", serve_.config, "A TOML file with the port, regions and QPs")
        ->type_name("FILE");
    std::vector<std::pair<CLI::Option*, dpdk::PortKind>> kinds;
    const auto add_kind = [&](dpdk::PortKind kind, const char* flag, const char* value,
                              const char* help) {
      CLI::Option* option =
          command.add_option(flag)->description(help)->take_all()->type_name(value);
      for (const auto& other : kinds) option->excludes(other.first);
      kinds.emplace_back(option, kind);
    };
    add_kind(dpdk::PortKind::udp, "--udp", "NAME",
             "A kernel interface, through a UDP socket; needs no privilege");
    add_kind(dpdk::PortKind::iface, "--iface", "NAME",
             "A kernel interface, shared through af_packet");
    add_kind(dpdk::PortKind::vdev, "--vdev", "DEVARGS",
             "A DPDK virtual device: null, ring, memif, tap, pcap, af_xdp");
    add_kind(dpdk::PortKind::pci, "--pci", "ADDR", "A NIC that is bound to DPDK");
    add_kind(dpdk::PortKind::link, "--link", "NAME",
             "Join the other daemon on this machine that gives this name");
    command
        .add_option("--ip", addresses_,
                    "An address of the port; with several, of the one before it; repeatable [the "
                    "interface's]")
        ->type_name("CIDR");
    command.parse_complete_callback([this, &command, kinds] { gather_ports(command, kinds); });
    command
        .add_option("--devices", serve_.devices,
                    "Devices in all; a switch joins those with no port [1]")
        ->check(CLI::Range(1U, limits::devices));
    add_link_flags(command, serve_.link);
    command.add_option("--lcores", serve_.lcores, "Polling threads [1]")
        ->check(CLI::Range(1U, limits::lcores));
  }

  // Each port's flag makes a device, so the order of the flags matters.
  void gather_ports(const CLI::App& command,
                    const std::vector<std::pair<CLI::Option*, dpdk::PortKind>>& kinds) {
    std::vector<PortFlags>& ports = serve_.ports;
    std::map<const CLI::Option*, size_t> seen;
    bool ip_is_first = false;
    for (const CLI::Option* option : command.parse_order()) {
      const auto kind = std::ranges::find(kinds, option, [](auto& entry) { return entry.first; });
      const bool names_port = kind != kinds.end();
      if (!names_port && option->get_name() != "--ip") continue;
      ip_is_first |= ports.empty() && !names_port;
      if (ports.empty() || (names_port && !ports.back().flag.empty())) ports.emplace_back();
      const std::string& value = option->results().at(seen[option]++);
      if (names_port) {
        ports.back() = {option->get_name(), kind->second, value, ports.back().addresses};
      } else {
        ports.back().addresses.push_back(value);
      }
    }
    if (ports.size() > 1 && ip_is_first)
      throw CLI::ValidationError("--ip", "with several ports, put each address after its port");
    // CLI11 reads [a,b] as two values, but counts it once in the order.
    if (ports.size() > 1 && seen[command.get_option("--ip")] != addresses_.size())
      throw CLI::ValidationError("--ip", "with several ports, repeat the flag for each address");
    if (ports.size() == 1) ports.front().addresses = addresses_;
  }

  void add_view_flags(CLI::App& command) {
    command
        .add_option("--devices", run_.devices,
                    "See this many devices, rxe0 and on, joined by a switch")
        ->check(CLI::Range(1U, limits::devices));
    command
        .add_option("--only", run_.only, "See just this device, and none of the host's; repeatable")
        ->type_name("NAME")
        ->allow_extra_args(false);
    add_link_flags(command, run_.link);
  }

  void add_devices() {
    CLI::App& device =
        *app.add_subcommand("device", "Make devices fail, and come back")->require_subcommand(1);
    for (const auto& [change, help] :
         {std::pair{"down", "Take a device's link down"},
          {"up", "Bring it up again"},
          {"remove", "Take a device away from the programs that use it"},
          {"add", "Bring one back, or add a new one to the switch"}}) {
      add(device, change, help, [this, name = change] { change_device(common, name); })
          .add_option("name,--device", common.device,
                      change == std::string_view("add") ? "Its name [the first that is free]"
                                                        : "Its name [the only device]");
    }
  }

  void add_serve() {
    CLI::App& command = add(
        app, "serve", "Run devices; with no port named, on loopback",
        [this] {
          serve_.eal_arguments = rest_;
          serve(common, serve_);
        },
        false);
    command.footer(
        "Arguments after -- go to DPDK's EAL. A flag wins over the config.\nEach --udp, --iface, "
        "--vdev, --pci or --link makes a device.");
    add_device_flags(command);
    command.add_flag("--on-demand", serve_.on_demand)->group("");  // As `uroce run` starts it.
    command.add_option("--metrics", serve_.metrics, "Serve Prometheus metrics there [off]")
        ->type_name("ADDR:PORT");
    command
        .add_option("--time-scale", serve_.time_scale,
                    "Makes every timer of the devices so many times longer, for a slow peer [1]")
        ->check(CLI::Range(1U, limits::time_scale));
    command.add_option("--poll", serve_.poll, "auto sleeps when idle; busy never does [auto]")
        ->transform(CLI::IsMember({"auto", "busy"}, CLI::ignore_case));
  }

  void add_run() {
    CLI::App& run = add(
        app, "run", "Run a verbs program on the device, starting a loopback one if need be",
        [this] { status = run_command(common, run_); }, false);
    run.prefix_command()->footer("Example: uroce run -- ibv_rc_pingpong -g 1");
    add_view_flags(run);
    for (const auto& [flag, kind] :
         {std::pair{"--loss", "drop"}, {"--duplicate", "duplicate"}, {"--reorder", "reorder"}}) {
      run.add_option_function<std::string>(
             flag,
             [this, name = kind](const std::string& share) {
               run_.faults.push_back({{"action", name}, {"probability", share}});
             },
             std::string("The share of the command's frames to ") + kind + ", such as 2%")
          ->type_name("SHARE");
    }
    run.add_option_function<std::vector<std::string>>(
           "--fault",
           [this](const std::vector<std::string>& faults) {
             for (const std::string& words : faults) run_.faults.push_back(fault_from_words(words));
           },
           "A fault for this command alone, such as \"drop psn=+3 try=1\"; repeatable")
        ->type_name("WORDS")
        ->allow_extra_args(false);
    run.add_option("--seed", run_.seed, "Repeats the choices of an earlier run's faults")
        ->type_name("N");
    run.add_option("--capture", run_.capture, "Write the command's frames there, as pcapng")
        ->type_name("FILE");
    run.parse_complete_callback([this, &run] {
      run_.command = run.remaining();
      if (!run_.command.empty() && run_.command[0].starts_with('-'))
        throw CLI::ExtrasError({run_.command[0]});
      if (!run_.command.empty() && has_dashes_) run_.command.emplace_back("--");
      run_.command.insert(run_.command.end(), rest_.begin(), rest_.end());
    });
    CLI::App& env = add(app, "env", "Print the variables that `run` sets: eval \"$(uroce env)\"",
                        [this] { show_variables(common, run_, plain_); });
    env.add_flag("--plain", plain_,
                 "NAME=value lines, for systemd's EnvironmentFile or a debugger");
    add_view_flags(env);
  }

  void add_faults() {
    CLI::App& fault = *app.add_subcommand("fault", "Script loss and errors")->require_subcommand(1);
    CLI::App& adding = add(fault, "add", "Set a fault", [this] {
      std::string words;
      for (const std::string& word : fault_words_) words += word + " ";
      nic::FaultFields fields = fault_from_words(words);
      fault_.merge(fields);
      if (!fields.empty()) throw std::invalid_argument(fields.begin()->first + " is given twice");
      add_fault(common, fault_);
    });
    adding
        .add_option("action", fault_words_,
                    "drop, duplicate, delay, reorder, corrupt, ecn, rnr, nak, fail-qp, port-down "
                    "or fail-alloc")
        ->required();
    for (const nic::FaultField& field : nic::fault_fields()) {
      adding.add_option_function<std::string>(
          std::string("--") + field.name,
          [this, &field](const std::string& value) { fault_[field.name] = value; }, field.help);
    }
    adding.footer("Example: uroce fault add drop --qp 0x11 --psn +3 --try 1");
    with_device(add(fault, "list", "Show the faults, and how often each applied",
                    [this] { show_faults(common); }));
    with_device(add(fault, "clear", "Remove one fault, or all", [this] {
      remove_faults(common, fault_id_);
    })).add_option("id", fault_id_, "The fault's number [all]");
  }

  void add_reports() {
    with_device(add(app, "status",
                    "Show the ports, their addresses, and all QPs, regions and clients",
                    [this] { show_status(common); }));
    with_device(add(app, "stats", "Show counters", [this] {
      show_stats(common, watch_);
    })).add_flag("--watch", watch_, "Show rates for each QP and lcore, every second");
    CLI::App& why = add(app, "why", "Show the latest refusals, each with its cause and fix",
                        [this] { show_why(common, all_, clear_); });
    with_device(why).add_flag("--all", all_, "Show similar entries too");
    why.add_flag("--clear", clear_, "Forget the entries once they are shown");
    add(app, "reasons", "List every reason that `why` and `stats` can give",
        [this] { show_reasons(common); });
  }

  void add_capture() {
    CLI::App& command = add(app, "capture", "Write the devices' frames as pcapng, until Ctrl-C",
                            [this] { capture_frames(common, capture_); });
    with_device(command)
        .add_option("-w,--write", capture_.file, "The file; - is standard output")
        ->type_name("FILE")
        ->required();
    command.add_option("--qp", capture_.qps, "Only this QP, by number or name; repeatable")
        ->type_name("QP");
    command.add_option("--peer", capture_.peers, "Only to or from this address; repeatable")
        ->type_name("IP");
    command.add_option("-s,--snaplen", capture_.snap_length, "Bytes kept of each frame [0: all]");
    command.add_option("-c,--count", capture_.count, "Stop after this many frames")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
    command.footer("Example: uroce capture -w - | wireshark -k -i -");
  }

  void add_explain() {
    CLI::App& command = add(app, "explain", "Check a capture, with no daemon",
                            [this] { status = explain_capture(common, explain_); });
    command.add_option("file", explain_.file,
                       "pcap, pcapng or ERF, gzipped or not; - is standard input");
    command
        .add_option_function<std::string>(
            "--html", [this](const std::string& page) { explain_.html = page; },
            "Make a web page: in PAGE if a capture is named too, else on standard output")
        ->expected(0, 1)
        ->type_name("[PAGE]");
    command.add_option("--limit", explain_.limit, "Findings shown of a kind on a connection [10]")
        ->check(CLI::Range(1U, 1000000U));
    command
        .add_option("--icrc", explain_.icrc, "With ignore, judge the rest of each frame [check]")
        ->check(CLI::IsMember({"check", "ignore"}));
    command.add_option("--port", explain_.port, "A UDP port that carries RoCEv2, besides 4791")
        ->check(CLI::Range(1, 65535));
    command.footer(
        "The exit status is 0 with no findings, 1 with findings, and 2 if the capture, or some "
        "of its RDMA frames, could not be judged.");
  }

  void add_doctor() {
    CLI::App& command = add(app, "doctor", "Check this machine's set-up, and give the fixes",
                            [this] { status = examine_machine(common, serve_, name_); });
    add_device_flags(command);
    command.add_option("--open", name_)->group("");  // As doctor runs itself, under the shim.
    command.footer(
        "Give it the flags that `serve` will get. With none, it checks the running "
        "daemon's interface.");
  }

  std::vector<std::string> rest_;
  ServeFlags serve_;
  std::vector<std::string> addresses_;
  CaptureFlags capture_;
  ExplainFlags explain_;
  RunFlags run_;
  nic::FaultFields fault_;
  std::vector<std::string> fault_words_;
  std::optional<uint32_t> fault_id_;
  std::string name_;
  bool has_dashes_ = false;
  bool plain_ = false;
  bool watch_ = false;
  bool all_ = false;
  bool clear_ = false;
};

}  // namespace

int run_command_line(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace uroce::cli
