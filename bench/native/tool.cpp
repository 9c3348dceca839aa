#include "bench/native/tool.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <stdexcept>

namespace uroce::bench {
namespace {

uint64_t parse_number(const std::string& name, const std::string& text, uint64_t least,
                      uint64_t most) {
  char* end = nullptr;
  errno = 0;
  const uint64_t value = std::strtoull(text.c_str(), &end, 0);
  if (std::isdigit(text[0]) == 0 || *end != 0 || errno != 0 || value < least || value > most) {
    throw std::invalid_argument(name + " is \"" + text + "\", but must be a number from " +
                                std::to_string(least) + " to " + std::to_string(most));
  }
  return value;
}

}  // namespace

Arguments::Arguments(std::string_view usage, const std::vector<std::string>& words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& name = words[i];
    const std::string entry = "\n  " + name + " ";
    const size_t at = name.starts_with("--") ? usage.find(entry) : std::string_view::npos;
    if (at == std::string_view::npos) throw std::invalid_argument("no such option: " + name);
    const bool takes_value = usage[at + entry.size()] != ' ';
    if (takes_value && ++i == words.size()) throw std::invalid_argument(name + " needs a value");
    values_.emplace(name, takes_value ? words[i] : "");
  }
}

std::string Arguments::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? std::prev(values_.upper_bound(name))->second : fallback;
}

uint64_t Arguments::number(const std::string& name, uint64_t fallback, uint64_t least,
                           uint64_t most) const {
  return has(name) ? parse_number(name, text(name), least, most) : fallback;
}

std::vector<uint64_t> Arguments::numbers(const std::string& name, uint64_t least,
                                         uint64_t most) const {
  std::vector<uint64_t> numbers;
  for (auto [at, end] = values_.equal_range(name); at != end; ++at) {
    numbers.push_back(parse_number(name, at->second, least, most));
  }
  return numbers;
}

double Arguments::seconds(double fallback) const {
  if (!has("--seconds")) return fallback;
  const std::string given = text("--seconds");
  char* end = nullptr;
  const double value = std::strtod(given.c_str(), &end);
  if (*end == 0 && value > 0 && value <= 3600) return value;
  throw std::invalid_argument("--seconds must be more than 0, and at most 3600");
}

void print_result(std::initializer_list<std::pair<const char*, double>> fields) {
  const char* before = "{";
  for (const auto& [name, value] : fields) {
    std::printf("%s\"%s\": %.15g", before, name, value);
    before = ", ";
  }
  std::puts("}");
  std::fflush(stdout);
}

int run_tool(int argc, char** argv, const char* usage, void (*body)(const Arguments&)) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (std::ranges::count(words, "--help") != 0) {
      std::fputs(usage, stdout);
    } else {
      body(Arguments(usage, words));
    }
    return 0;
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "%s: %s (try --help)\n", program_invocation_short_name, error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.what());
    return 1;
  }
}

}  // namespace uroce::bench
