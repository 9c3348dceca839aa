#include "embed/settings.hpp"

#include <algorithm>
#include <sstream>

namespace uroce::embed {
namespace {

Fields::Values values_in(const char* text, const Fields::Words& keys) {
  if (text == nullptr) reject("the settings are NULL");
  Fields::Values values;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t sign = word.find('=');
    if (sign == std::string::npos) reject("\"{}\" is not KEY=VALUE", excerpt(word));
    const std::string key = word.substr(0, sign);
    if (std::ranges::count(keys, key) == 0)
      reject("there is no key \"{}\" here. The keys are: {}", excerpt(key), joined(keys));
    if (!values.emplace(key, word.substr(sign + 1)).second) reject("{} is given twice", key);
  }
  return values;
}

}  // namespace

Settings::Settings(const char* text, const Words& keys) : Fields(values_in(text, keys)) {}

uint64_t Settings::size(const std::string& key, uint64_t most) const {
  const auto value = parse_size(text(key));
  if (!value || *value == 0 || *value > most) must_be(key, "a size from 1 B to " + size_text(most));
  return *value;
}

Ip Settings::ip(const std::string& key) const {
  const auto value = Ip::parse(text(key));
  if (!value || value->is_multicast() || value->is_unspecified())
    must_be(key, "a host's IP address, such as 10.0.0.2");
  return *value;
}

Mac Settings::mac(const std::string& key) const {
  const auto value = Mac::parse(text(key));
  if (!value || value->is_group()) must_be(key, "a host's MAC address, such as 02:00:00:00:00:02");
  return *value;
}

std::optional<Settings::Words> Settings::list(const std::string& key) const {
  if (!has(key)) return std::nullopt;
  Words parts;
  std::istringstream rest(text(key));
  for (std::string part; std::getline(rest, part, ',');) parts.push_back(part);
  return parts;
}

}  // namespace uroce::embed
