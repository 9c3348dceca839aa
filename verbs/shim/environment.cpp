#include "verbs/shim/environment.hpp"

#include <cstdlib>
#include <cstring>

#include "common/protocol.hpp"

namespace uroce::shim {
namespace {

// It keeps a copy, as programs that set their title write over the original.
struct Variable {
  void keep() {
    const char* value = std::getenv(name);
    if (value != nullptr && std::strlen(value) < sizeof kept) stpcpy(kept, value);
  }
  const char* get() const {
    const char* value = std::getenv(name);
    return value != nullptr || kept[0] == '\0' ? value : kept;
  }

  const char* name;
  char kept[512]{};
};

constinit Variable socket_variable{protocol::socket_variable};
constinit Variable sysfs_variable{protocol::sysfs_variable};
constinit Variable run_variable{protocol::run_variable};

[[gnu::constructor]] void keep_variables() {
  socket_variable.keep();
  sysfs_variable.keep();
  run_variable.keep();
}

}  // namespace

const char* socket_name() { return socket_variable.get(); }
const char* sysfs_root() { return sysfs_variable.get(); }
const char* run_number() { return run_variable.get(); }

}  // namespace uroce::shim
