// Keys whose values are text, as a fault's fields and liburoce's settings are.
#pragma once

#include <map>
#include <stdexcept>

#include "common/values.hpp"

namespace uroce {

struct BadField : std::invalid_argument {
  BadField(std::string name, const std::string& cause)
      : std::invalid_argument(cause), field(std::move(name)) {}
  std::string field;
};

// Case, and '-' against '_', make no difference to a word.
std::string plain_word(std::string_view word);

// A value that is missing or wrong throws BadField, with a sentence that names its key.
class Fields {
 public:
  using Values = std::map<std::string, std::string>;
  using Words = std::vector<std::string>;

  explicit Fields(Values values) : values_(std::move(values)) {}

  const Values& all() const { return values_; }
  bool has(const std::string& key) const { return values_.contains(key); }
  const std::string& text(const std::string& key) const;
  // The number starts at the character `from`.
  uint64_t number(const std::string& key, uint64_t least, uint64_t most, size_t from = 0) const;
  double share(const std::string& key) const;
  Duration duration(const std::string& key) const;
  // The index of its value, or 0 if it is missing.
  size_t choice(const std::string& key, const Words& words) const;

  [[noreturn]] void must_be(const std::string& key, const std::string& due) const;

 private:
  Values values_;
};

}  // namespace uroce
