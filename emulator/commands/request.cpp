#include "emulator/commands/request.hpp"

#include <boost/algorithm/hex.hpp>

#include "common/json.hpp"

namespace uroce::emulator {

// Copying a value recurses, and each new key is compared with all before it. Without these
// bounds, one request could crash the control thread or hold it for a minute.
Json parse_request(Bytes text) {
  constexpr int deepest = 8;
  constexpr size_t most_tokens = 4096;
  size_t tokens = 0;
  return Json::parse(text.begin(), text.end(), [&](int depth, Json::parse_event_t, Json&) {
    if (depth > deepest) throw std::invalid_argument("the request is nested too deeply");
    if (++tokens > most_tokens) throw std::invalid_argument("the request has too many values");
    return true;
  });
}

std::vector<nic::FaultFields> faults_in(const Json& request) {
  return request.value("faults", std::vector<nic::FaultFields>());
}

std::vector<uint8_t> bytes_in(const Json& request) {
  std::vector<uint8_t> bytes;
  boost::algorithm::unhex(request.at("hex").get<std::string>(), std::back_inserter(bytes));
  return bytes;
}

std::string hex_of(Bytes bytes) {
  std::string hex;
  hex.reserve(2 * bytes.size());
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), std::back_inserter(hex));
  return hex;
}

}  // namespace uroce::emulator
