// Drives the tester with a packet socket, the clock and the user's reset command.
#include "cli/conform.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "cli/conform_port.hpp"
#include "common/json.hpp"
#include "conform/cases.hpp"
#include "conform/tester.hpp"

namespace uroce::cli {
namespace {

// Signals are read from a descriptor, so that an interrupted run still writes its reports.
class ConformSignals {
 public:
  ConformSignals() {
    sigset_t set;
    sigemptyset(&set);
    for (const int number : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&set, number);
    sigprocmask(SIG_BLOCK, &set, &before);
    fd_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch for signals");
  }

  // Returns at the deadline, at a signal, or when `other` can be read.
  void wait(Time deadline, int other = -1) {
    const Duration left = std::clamp<Duration>(deadline - std::chrono::steady_clock::now(),
                                               Duration(), std::chrono::seconds(1));
    const timespec timeout{left.count() / 1'000'000'000, left.count() % 1'000'000'000};
    std::array<pollfd, 2> fds{{{fd_.get(), POLLIN, 0}, {other, POLLIN, 0}}};
    ppoll(fds.data(), fds.size(), &timeout, nullptr);
    signalfd_siginfo info{};
    if (fds[0].revents != 0 && ::read(fd_.get(), &info, sizeof info) > 0)
      is_interrupted |= info.ssi_signo != SIGCHLD;
  }

  sigset_t before{};
  bool is_interrupted = false;

 private:
  Fd fd_;
};

// Its output goes to standard error, and so stays out of the report. It keeps the terminal, on
// which sudo or ssh may ask for a password.
pid_t start_reset(const std::string& command, const sigset_t& mask) {
  const pid_t pid = fork();
  if (pid < 0) throw_errno("cannot start the reset command");
  if (pid != 0) return pid;
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
  _exit(127);
}

// Returns why it failed, if it did.
std::string run_reset(std::string command, Psn psn, Duration patience, ConformSignals& signals) {
  for (size_t at; (at = command.find(psn_placeholder)) != std::string::npos;)
    command.replace(at, psn_placeholder.size(), std::to_string(psn.value()));
  const pid_t pid = start_reset(command, signals.before);
  const Time deadline = std::chrono::steady_clock::now() + patience;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (signals.is_interrupted || std::chrono::steady_clock::now() >= deadline) {
      kill(pid, SIGKILL);
      waitpid(pid, &status, 0);
      return fmt::format("`{}` had not ended", command);
    }
    signals.wait(deadline);
  }
  if (WIFSIGNALED(status)) return fmt::format("`{}` died of signal {}", command, WTERMSIG(status));
  return status == 0 ? "" : fmt::format("`{}` exited with {}", command, WEXITSTATUS(status));
}

class ConformRun {
 public:
  ConformRun(const ConformSetup& setup, const ConformFlags& flags, bool shows_cases)
      : setup_(setup),
        flags_(flags),
        shows_cases_(shows_cases),
        tester_(setup.settings),
        port_(setup, flags.capture) {}

  const conform::Report& run() {
    try {
      while (!tester_.is_finished()) step();
      transmit();
    } catch (const std::system_error& error) {
      tester_.stop(error.what());
    }
    if (const unsigned drops = port_.take_drops()) {
      fmt::print(stderr, "uroce: the socket dropped {} frames, which may have failed a case\n",
                 drops);
    }
    return tester_.report();
  }

 private:
  static Time now() { return std::chrono::steady_clock::now(); }

  void receive() {
    constexpr unsigned burst = 1024;
    for (unsigned count = 0; count < burst; ++count) {
      const std::optional<Bytes> frame = port_.receive();
      if (!frame) break;
      tester_.receive(now(), *frame);
    }
  }

  // The frames that have come are taken before any wait runs out.
  void step() {
    receive();
    tester_.advance(now());
    show_cases();
    transmit();
    if (const std::optional<Psn> psn = tester_.reset_wanted()) {
      reset(*psn);
    } else if (!tester_.is_finished()) {
      signals_.wait(tester_.deadline(), port_.fd());
    }
    if (signals_.is_interrupted) tester_.stop("it was interrupted");
  }

  void reset(Psn psn) {
    const Duration patience = std::max<Duration>(std::chrono::minutes(2), setup_.settings.timeout);
    const std::string error = run_reset(flags_.reset.value_or(""), psn, patience, signals_);
    receive();  // What the old QP still sent must not be taken for the new one's answer.
    if (!signals_.is_interrupted) tester_.reset_done(now(), error);
  }

  void transmit() {
    const size_t index = std::min(tester_.report().cases.size(), cases_.size() - 1);
    while (const auto frame = tester_.take_frame(now())) port_.transmit(*frame, cases_[index].name);
  }

  void show_cases() {
    const std::vector<conform::CaseReport>& cases = tester_.report().cases;
    for (; shows_cases_ && shown_ < cases.size(); ++shown_) {
      if (!conform::is_worth_showing(cases[shown_])) continue;
      fmt::print("{}", conform::to_text(cases[shown_]));
      std::fflush(stdout);
    }
  }

  const ConformSetup& setup_;
  const ConformFlags& flags_;
  const bool shows_cases_;
  const conform::Cases cases_ = conform::all_cases();
  conform::Tester tester_;
  ConformPort port_;
  ConformSignals signals_;
  size_t shown_ = 0;
};

}  // namespace

int run_conformance(const CommonFlags& common, const ConformFlags& flags) {
  const ConformSetup setup = conform_setup(flags);
  ConformRun run(setup, flags, !common.json);
  std::optional<ReportFile> junit;
  if (flags.junit) junit.emplace(*flags.junit);
  const conform::Report& report = run.run();
  fmt::print("{}", common.json ? conform::to_json(report) : conform::summary(report));
  if (junit) {
    const std::string xml = conform::to_junit(report);
    junit->write({reinterpret_cast<const uint8_t*>(xml.data()), xml.size()});
  }
  return report.has_failed() ? 1 : 0;
}

void list_conformance(bool json) {
  const conform::Cases cases = conform::all_cases();
  Json rules = Json::array();
  for (const RuleInfo& rule : responder_rules()) {
    Json entry{{"id", rule.id}, {"sentence", rule.sentence}, {"source", rule.source}};
    entry["cases"] = Json::array();
    if (!json) fmt::print("[{}] {}\n    source: {}\n", rule.id, rule.sentence, rule.source);
    for (const conform::Case& one : cases) {
      if (one.rule != rule.rule) continue;
      const std::vector<std::string> groups = one.groups();
      const std::string needs = conform::operations_text(one.needs);
      entry["cases"].push_back({{"name", one.name}, {"groups", groups}, {"needs", needs}});
      if (!json) fmt::print("    {:<34}{:<28}{}\n", one.name, needs, fmt::join(groups, ","));
    }
    rules.push_back(std::move(entry));
  }
  if (json) fmt::print("{}\n", json_text({{"rules", rules}}, 2));
}

}  // namespace uroce::cli
