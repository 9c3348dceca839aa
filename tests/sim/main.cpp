// uroce-sim: runs whole NICs through seeded scenarios, or replays one with a trace.
#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>

#include "tests/sim/taps.hpp"

namespace {

constexpr uint64_t most_failures = 10;
constexpr uint64_t seeds_that_reach_all = 2000;

volatile uint64_t current_seed = 0;

// A crash names its seed too.
void on_crash(int signal) {
  std::array<char, 48> text{"crashed in seed "};
  char* end = std::to_chars(&text[std::strlen(text.data())], &text.back(), current_seed).ptr;
  *end++ = '\n';
  std::ignore = write(STDERR_FILENO, text.data(), end - text.data());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

int run(uint64_t first, uint64_t count, bool trace, uroce::sim::Taps* taps) {
  uroce::sim::Totals totals;
  uint64_t failures = 0;
  uint64_t done = 0;
  for (; done < count && failures < most_failures; ++done) {
    const uint64_t seed = first + done;
    current_seed = seed;
    try {
      uroce::sim::simulate(seed, trace, totals, taps);
    } catch (const std::exception& error) {
      fmt::print("seed {0} FAILED: {1}\n  replay: uroce-sim --seed {0}{2}\n", seed, error.what(),
                 taps != nullptr ? " --explain" : "");
      std::fflush(stdout);
      ++failures;
    }
  }
  fmt::print("{} seeds, {} failed\n", done, failures);
  bool has_gap = false;
  for (const auto& [what, total] : totals) {
    const bool is_missing = total == 0 && done >= seeds_that_reach_all;
    fmt::print("{:12} {}{}\n", total, what, is_missing ? "  FAILED: no seed reached this" : "");
    has_gap |= is_missing;
  }
  return failures == 0 && !has_gap ? 0 : 1;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the options below can throw.
int main(int argc, char** argv) {
  uint64_t seeds = 2000;
  uint64_t first = 1;
  uint64_t seed = 0;
  CLI::App app("Checks uroce's NIC against a model, under a fake clock and a bad network.");
  auto* seeds_option = app.add_option("--seeds", seeds, "How many to run")->capture_default_str();
  auto* first_option = app.add_option("--first", first, "The first seed")->capture_default_str();
  const auto* replay = app.add_option("--seed", seed, "Replay one seed, with a trace")
                           ->excludes(seeds_option, first_option);
  std::string folder;
  bool explains = false;
  auto* explain_option =
      app.add_flag("--explain", explains, "Judge captures from both ends and from the middle");
  app.add_option("--captures", folder, "Also write those captures to this folder")
      ->needs(explain_option)
      ->check(CLI::ExistingDirectory);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  // Otherwise each seed's memory goes back to the kernel, and most of the time goes to page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  for (const int signal : {SIGSEGV, SIGABRT, SIGBUS, SIGFPE}) std::signal(signal, on_crash);
  uroce::sim::Taps taps(folder);
  uroce::sim::Taps* const used = explains ? &taps : nullptr;
  return *replay ? run(seed, 1, true, used) : run(first, seeds, false, used);
}
