// The [switch] table, and the rates and delays of links, in the config and in flags.
#pragma once

#include "emulator/config/section.hpp"

namespace uroce::emulator {

// Thresholds that no queue reaches.
constexpr nic::EcnSettings ecn_off{UINT64_MAX, UINT64_MAX, 0};

Section::Form switch_form();
nic::SwitchSettings read_switch(const Section& section);
// The table's "rate", or 0 for no limit.
uint64_t read_rate(const Section& section);

// `link`, changed by --rate and --delay where they are given. Throws UsageError.
nic::LinkSettings with_link_flags(nic::LinkSettings link, const std::optional<std::string>& rate,
                                  const std::optional<std::string>& delay);
// The flags that give it, such as "--rate 1Gb/s --delay 0".
std::string link_flags_text(const nic::LinkSettings& link);

}  // namespace uroce::emulator
