// `device add`, `device remove`, `device down` and `device up`.
#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "common/json.hpp"

namespace uroce::cli {

void change_device(const CommonFlags& common, const std::string& change) {
  Json request = request_for(common, "device " + change);
  if (const char* view = std::getenv(protocol::sysfs_variable)) request["within"] = view;
  const Json result = Client::require(common.socket).call(request);
  const std::string name = result.at("device");
  const std::string state = result.at("state");
  std::puts((common.json ? json_text(result, 2) : name + " is " + state + ".").c_str());
}

}  // namespace uroce::cli
