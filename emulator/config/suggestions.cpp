#include "emulator/config/suggestions.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "common/values.hpp"

namespace uroce::emulator {
namespace {

using Words = std::vector<std::string>;

constexpr size_t longest_key = 40;

// Letters added, left out, changed, or swapped with the next.
size_t slips_between(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = slips[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                        slips[i - 1][j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

// The words of a name, with those of the verbs API and of other tools turned into the config's.
Words words_of(const std::string& name) {
  static const std::map<std::string, std::string> synonyms{
      {"dest", "peer"},        {"dst", "peer"},        {"remote", "peer"},
      {"qpnum", "qpn"},        {"address", "addr"},    {"iova", "addr"},
      {"vaddr", "addr"},       {"va", "addr"},         {"length", "size"},
      {"len", "size"},         {"bytes", "size"},      {"interface", "iface"},
      {"netdev", "iface"},     {"ifname", "iface"},    {"region", "mr"},
      {"memory", "mr"},        {"listener", "listen"}, {"gid", "ip"},
      {"gw", "gateway"},       {"threads", "lcores"},  {"permissions", "access"},
      {"bandwidth", "rate"},   {"speed", "rate"},      {"latency", "delay"},
      {"pfc", "lossless"},     {"kmin", "min"},        {"kmax", "max"},
      {"pmax", "probability"}, {"sq", "send"},         {"count", "cnt"},
      {"partition", "pkey"}};
  Words words;
  std::istringstream parts(name);
  for (std::string word; std::getline(parts, word, '_');) {
    if (!words.empty() && words.back() == "qp" && (word == "num" || word == "number")) {
      words.back() = "qpn";
      continue;
    }
    const auto synonym = synonyms.find(word);
    words.push_back(synonym != synonyms.end() ? synonym->second : word);
  }
  return words;
}

bool has_all(const Words& words, const Words& wanted) {
  return std::ranges::all_of(
      wanted, [&](const auto& word) { return std::ranges::find(words, word) != words.end(); });
}

}  // namespace

// Letters alone mislead with such short keys: "rq_psn" is as near to "qpn" as to "psn". So whole
// words count for more than anything but a single slip.
std::optional<std::string> meant_key(std::string_view written,
                                     const std::vector<std::string>& keys) {
  if (written.size() > longest_key) return std::nullopt;
  std::string name = lowered(trimmed(written));
  std::ranges::replace_if(
      name, [](char letter) { return letter == '-' || letter == ' '; }, '_');
  const Words words = words_of(name);

  enum Likeness : size_t { same_words, one_slip, key_within_name, name_within_key, slips, none };
  const auto likeness = [&](const std::string& key) -> std::array<size_t, 2> {
    const size_t distance = slips_between(name, key);
    const Words key_words = words_of(key);
    if (words == key_words) return {same_words, distance};
    if (distance <= 1 && name.size() > 2) return {one_slip, distance};
    if (has_all(words, key_words)) return {key_within_name, words.size() - key_words.size()};
    if (!words.empty() && has_all(key_words, words)) return {name_within_key, distance};
    return {distance <= name.size() / 3 ? slips : none, distance};
  };
  const auto best = std::ranges::min_element(keys, {}, likeness);
  if (best == keys.end() || likeness(*best)[0] == none) return std::nullopt;
  return *best;
}

}  // namespace uroce::emulator
