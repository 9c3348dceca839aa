// Reads what a control client sends. These throw std::exception at anything malformed.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "common/bytes.hpp"
#include "nic/faults/rule.hpp"

namespace uroce::emulator {

nlohmann::ordered_json parse_request(Bytes text);
// The request's "faults", if it has any.
std::vector<nic::FaultFields> faults_in(const nlohmann::ordered_json& request);
// The request's "hex".
std::vector<uint8_t> bytes_in(const nlohmann::ordered_json& request);
// As an answer carries them.
std::string hex_of(Bytes bytes);

}  // namespace uroce::emulator
