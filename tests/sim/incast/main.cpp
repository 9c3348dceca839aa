// uroce-incast: simulates many senders to one receiver, and prints what the link did, as JSON.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "common/values.hpp"
#include "tests/sim/incast/incast.hpp"

namespace uroce::incast {
namespace {

using namespace std::chrono_literals;

double seconds_in(Duration time) { return std::chrono::duration<double>(time).count(); }

// Several samples as one, with their mean depth.
Sample joined(std::span<const Sample> samples) {
  Sample all{samples.back().end, std::vector<uint64_t>(samples.back().bytes.size()), {}};
  for (const Sample& sample : samples) {
    std::ranges::transform(all.bytes, sample.bytes, all.bytes.begin(), std::plus());
    all.queue.depth += sample.queue.depth;
    all.queue.marks += sample.queue.marks;
    all.queue.pauses += sample.queue.pauses;
    all.queue.drops += sample.queue.drops;
  }
  all.queue.depth /= samples.size();
  return all;
}

// `busy` counts only the payload that reached memory, so headers keep it under 1.
std::string json_of(std::span<const Sample> samples, const Options& options) {
  const Sample all = joined(samples);
  const double seconds = seconds_in(options.interval * samples.size());
  std::vector<double> rates;
  double sum = 0;
  double squares = 0;
  for (const uint64_t bytes : all.bytes) {
    const double rate = rates.emplace_back(static_cast<double>(bytes) * 8e-9 / seconds);
    sum += rate;
    squares += rate * rate;
  }
  return fmt::format(R"({{"seconds": {:g}, "busy": {:.4f}, "jain": {:.4f}, "depth": {}, )"
                     R"("marks": {}, "pauses": {}, "drops": {}, "gbps": [{:.4g}]}})",
                     seconds_in(all.end.time_since_epoch()),
                     sum * 1e9 / static_cast<double>(options.fabric.link.rate),
                     sum != 0 ? sum * sum / (options.senders * squares) : 0, all.queue.depth,
                     all.queue.marks, all.queue.pauses, all.queue.drops, fmt::join(rates, ", "));
}

void report(std::span<const Sample> samples, const Options& options) {
  std::vector<std::string> lines;
  for (const Sample& sample : samples) lines.push_back(json_of({&sample, 1}, options));
  fmt::print("{{\"samples\": [\n{}\n],\n\"whole\": {},\n\"settled\": {}}}\n",
             fmt::join(lines, ",\n"), json_of(samples, options),
             json_of(samples.subspan(samples.size() / 2), options));
}

void add_time(CLI::App& app, const std::string& flag, Duration& time, const std::string& help) {
  const auto set = [flag, &time](const std::string& text) {
    const std::optional<Duration> parsed = parse_duration(text, 1h);
    if (!parsed) throw CLI::ValidationError(flag, "must be a time of up to an hour, such as 5us");
    time = *parsed;
  };
  app.add_option_function<std::string>(flag, set, help)->type_name("TIME");
}

void add_options(CLI::App& app, Options& options) {
  const auto set_rate = [&options](const std::string& text) {
    const std::optional<WrittenRate> rate = parse_rate(text);
    if (!rate || rate->bits < 1000 || rate->bits > 1'000'000'000'000)
      throw CLI::ValidationError("--rate", "must be from 1kb/s to 1Tb/s");
    options.fabric.link.rate = rate->bits;
  };
  const std::map<std::string, transport::CongestionMode> modes{
      {"dcqcn", transport::CongestionMode::dcqcn}, {"none", transport::CongestionMode::none}};
  app.add_option("--senders", options.senders, "How many [16]")->check(CLI::Range(1, 64));
  app.add_option_function<std::string>("--rate", set_rate, "Of each link [100Gb/s]");
  add_time(app, "--delay", options.fabric.link.delay, "Of each link [2us]");
  app.add_flag("!--lossy", options.fabric.lossless, "A full queue drops, and does not pause");
  app.add_option_function<std::string>(
         "--congestion", [&options, modes](auto& name) { options.congestion = modes.at(name); },
         "The control [dcqcn]")
      ->check(CLI::IsMember(modes));
  app.add_flag("--read", options.reads, "The receiver reads, in place of the senders' Writes");
  app.add_option("--mtu", options.mtu, "[4096]")
      ->check(CLI::IsMember({256, 512, 1024, 2048, 4096}));
  add_time(app, "--stagger", options.stagger, "From one sender's start to the next one's [0s]");
  add_time(app, "--lateness", options.lateness, "Each wake-up is up to this late [0s]");
  add_time(app, "--duration", options.duration, "The second half counts as settled [100ms]");
  add_time(app, "--interval", options.interval, "Of the samples [a hundredth of the duration]");
  app.add_option("--seed", options.seed, "Of the switch's marks and the lateness [1]");
}

}  // namespace
}  // namespace uroce::incast

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the options can throw.
int main(int argc, char** argv) {
  using namespace uroce::incast;
  Options options{.fabric = {.link = {100'000'000'000, 2us}}, .duration = 100ms};
  CLI::App app("Simulates many senders to one receiver, on whole NICs and the switch.");
  add_options(app, options);
  try {
    app.parse(argc, argv);
    if (options.interval == 0s) options.interval = options.duration / 100;
    if (options.interval == 0s || options.duration / options.interval < 2 ||
        options.duration / options.interval > 100000)
      throw CLI::ValidationError("--duration", "must hold from 2 to 100,000 intervals");
    report(simulate(options), options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "uroce-incast: {}\n", error.what());
    return 1;
  }
}
