// JSON, as the CLI and the daemon exchange it. Keys keep their order.
#pragma once

#include <nlohmann/json.hpp>

namespace uroce {

using Json = nlohmann::ordered_json;

// Names and command lines may hold any bytes.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace uroce
