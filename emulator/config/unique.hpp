// Remembers where each value of a key was first used, to name that place when it comes again.
#pragma once

#include <map>

#include "emulator/config/section.hpp"

namespace uroce::emulator {

template <class Value>
class Unique {
 public:
  void claim(const Section& section, const std::string& key, const Value& value) {
    const auto [entry, is_new] = origins_.emplace(value, section.origin(key));
    if (!is_new) section.fail(key, "duplicate " + key + ": it is already used at " + entry->second);
  }
  bool contains(const Value& value) const { return origins_.contains(value); }

 private:
  std::map<Value, std::string> origins_;
};

}  // namespace uroce::emulator
