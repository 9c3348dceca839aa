#include "emulator/config/links.hpp"

#include <fmt/format.h>

#include "common/values.hpp"

namespace uroce::emulator {
namespace {

constexpr uint64_t least_rate = 1'000;
constexpr uint64_t most_rate = 1'000'000'000'000;
constexpr Duration most_delay = std::chrono::seconds(1);
constexpr uint64_t least_buffer = limits::frame_bytes;
constexpr uint64_t most_buffer = 16 << 20;

bool means_none(const std::string& text) {
  const std::string word = lowered(trimmed(text));
  return word == "0" || word == "none" || word == "unlimited";
}

// Bytes are refused and not converted, since 1GB/s is as often a slip for 1Gb/s as it is meant.
uint64_t rate_in(const std::string& text, const std::string& origin) {
  if (means_none(text)) return 0;
  const auto rate = parse_rate(text);
  if (rate && rate->is_in_bytes && rate->bits / 8 >= least_rate) {
    throw UsageError(origin,
                     fmt::format("rate is \"{}\", which counts bytes, but must count bits. "
                                 "Write \"{}\" for that many bytes, or \"{}\" if bits "
                                 "were meant",
                                 excerpt(text), rate_text(rate->bits), rate_text(rate->bits / 8)));
  }
  if (rate && !rate->is_in_bytes && rate->bits >= least_rate && rate->bits <= most_rate)
    return rate->bits;
  throw UsageError(origin, fmt::format("rate is \"{}\", but must be \"none\", or from {} to {} "
                                       "with its unit, such as \"100Mb/s\" or \"2.5Gb/s\"",
                                       excerpt(text), rate_text(least_rate), rate_text(most_rate)));
}

Duration delay_in(const std::string& text, const std::string& origin) {
  if (means_none(text)) return {};
  if (const auto delay = parse_duration(text, most_delay)) return *delay;
  throw UsageError(origin, fmt::format("delay is \"{}\", but must be 0, or a time of up to {} with "
                                       "its unit, such as \"5us\" or \"2.5ms\"",
                                       excerpt(text), duration_text(most_delay)));
}

std::optional<uint64_t> read_threshold(const Section& ecn, const std::string& key) {
  const auto text = ecn.scalar(key);
  return text && parse_size(*text) == 0 ? 0 : ecn.size(key, most_buffer);
}

// The default thresholds keep their share of a buffer that is smaller than the default one.
nic::EcnSettings default_ecn(uint64_t buffer) {
  const nic::SwitchSettings usual;
  const uint64_t room = std::min(buffer, usual.buffer);
  return {usual.ecn.min * room / usual.buffer, usual.ecn.max * room / usual.buffer,
          usual.ecn.probability};
}

nic::EcnSettings read_ecn(const Section& parent, uint64_t buffer) {
  nic::EcnSettings ecn = default_ecn(buffer);
  if (!parent.has("ecn") || parent.boolean("ecn") == true) return ecn;
  if (parent.boolean("ecn") == false) return ecn_off;
  const auto section = parent.inner("ecn", {"min", "max", "probability"});
  if (!section) {
    parent.fail("ecn",
                "ecn must be true, false, or a table such as "
                "{ min = \"20KiB\", max = \"200KiB\", probability = \"20%\" }");
  }
  const auto min = read_threshold(*section, "min");
  const auto max = read_threshold(*section, "max");
  ecn.max = max.value_or(min > ecn.max ? buffer : ecn.max);
  ecn.min = min.value_or(std::min(ecn.min, ecn.max / 10));
  if (ecn.min > buffer) {
    section->fail("min", fmt::format("min is {}, above the buffer of {}, so nothing would be "
                                     "marked. For that, write ecn = false",
                                     size_text(ecn.min), size_text(buffer)));
  }
  if (ecn.min > ecn.max) {
    section->fail("min", fmt::format("min is {}, but must not be above max, which is {}",
                                     size_text(ecn.min), size_text(ecn.max)));
  }
  if (const auto text = section->scalar("probability")) {
    const auto share = parse_share(*text);
    if (!share) {
      section->fail("probability",
                    "probability is \"" + excerpt(*text) +
                        "\", but must be from 0 to 1, or a percentage such as \"20%\"");
    }
    ecn.probability = *share;
  }
  return ecn;
}

}  // namespace

Section::Form switch_form() {
  return {"switch", 1, {"rate", "delay", "buffer", "lossless", "ecn"}};
}

uint64_t read_rate(const Section& section) {
  return rate_in(section.scalar("rate", R"(like "1Gb/s")").value_or("none"),
                 section.origin("rate"));
}

nic::SwitchSettings read_switch(const Section& section) {
  nic::SwitchSettings settings{
      .link = {read_rate(section), delay_in(section.scalar("delay", R"(like "5ms")").value_or("0"),
                                            section.origin("delay"))}};
  settings.buffer = section.size("buffer", most_buffer).value_or(settings.buffer);
  if (settings.buffer < least_buffer) {
    section.fail("buffer", fmt::format("buffer is {}, but must hold the largest frame, of {}",
                                       size_text(settings.buffer), size_text(least_buffer)));
  }
  if (section.has("lossless") && !section.boolean("lossless"))
    section.fail("lossless", "lossless must be true, to pause senders, or false, to drop frames");
  settings.lossless = section.boolean("lossless").value_or(settings.lossless);
  settings.ecn = read_ecn(section, settings.buffer);
  return settings;
}

nic::LinkSettings with_link_flags(nic::LinkSettings link, const std::optional<std::string>& rate,
                                  const std::optional<std::string>& delay) {
  if (rate) link.rate = rate_in(*rate, "--rate");
  if (delay) link.delay = delay_in(*delay, "--delay");
  return link;
}

std::string link_flags_text(const nic::LinkSettings& link) {
  return fmt::format("--rate {} --delay {}", link.rate != 0 ? rate_text(link.rate) : "none",
                     link.delay != Duration::zero() ? duration_text(link.delay) : "0");
}

}  // namespace uroce::emulator
