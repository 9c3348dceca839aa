#include "common/fields.hpp"

#include <algorithm>

namespace uroce {

std::string plain_word(std::string_view word) {
  std::string text = lowered(trimmed(word));
  std::ranges::replace(text, '_', '-');
  return text;
}

void Fields::must_be(const std::string& key, const std::string& due) const {
  throw BadField(key, key + " is \"" + excerpt(text(key)) + "\", but must be " + due);
}

const std::string& Fields::text(const std::string& key) const {
  if (!has(key)) throw BadField(key, "the key " + key + " is needed");
  return values_.at(key);
}

uint64_t Fields::number(const std::string& key, uint64_t least, uint64_t most, size_t from) const {
  const auto value = parse_number(text(key).substr(from));
  if (!value || *value < least || *value > most)
    must_be(key, "a whole number from " + std::to_string(least) + " to " + std::to_string(most));
  return *value;
}

double Fields::share(const std::string& key) const {
  const auto value = parse_share(text(key));
  if (!value) must_be(key, "from 0 to 1, or a percentage such as 2%");
  return *value;
}

Duration Fields::duration(const std::string& key) const {
  const auto value = parse_duration(text(key), std::chrono::hours(24));
  if (!value) must_be(key, "a time with its unit, such as 500us, 10ms or 2s, of up to a day");
  return *value;
}

size_t Fields::choice(const std::string& key, const Words& words) const {
  if (!has(key)) return 0;
  const auto found = std::ranges::find(words, plain_word(text(key)), plain_word);
  if (found == words.end()) must_be(key, "one of: " + joined(words));
  return static_cast<size_t>(found - words.begin());
}

}  // namespace uroce
