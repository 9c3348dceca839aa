#include "emulator/config/section.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <toml++/toml.h>

#include <sstream>

#include "emulator/config/values.hpp"

namespace uroce::emulator {
namespace {

namespace fs = std::filesystem;

std::string kind_of(const toml::node& node) {
  std::ostringstream text;
  text << (node.is_integer() || node.is_array() ? "an " : "a ") << node.type();
  return text.str();
}

// Notepad and PowerShell save text as UTF-16.
std::string as_utf8(std::string bytes, const fs::path& path) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter != reinterpret_cast<iconv_t>(-1)) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  if (in_left != 0)
    throw UsageError(path.string() + ":1", "this UTF-16 is damaged; save it as UTF-8");
  text.resize(text.size() - out_left);
  return text;
}

std::string read_text(const fs::path& path) {
  const auto unreadable = [&] {
    return UsageError(path, std::string("cannot read the config: ") + std::strerror(errno));
  };
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw unreadable();
  std::string bytes;
  std::array<char, 65536> block;
  while (const ssize_t count = read(file.get(), block.data(), block.size())) {
    if (count < 0) throw unreadable();
    bytes.append(block.data(), static_cast<size_t>(count));
    if (bytes.size() > limits::config_bytes) {
      throw UsageError(path,
                       "the config is larger than the limit of " + size_text(limits::config_bytes));
    }
  }
  return as_utf8(std::move(bytes), path);
}

}  // namespace

struct Section::Table {
  std::shared_ptr<const toml::table> root;
  const toml::table& values;
  fs::path file;
  std::string title;
};

Section::Section(std::shared_ptr<const Table> table, const Keys& keys) : table_(std::move(table)) {
  for (const auto& [name, value] : table_->values) {
    const std::string key(name.str());
    if (std::ranges::find(keys, key) != keys.end()) continue;
    const auto meant = closest(key, keys);
    fail(key, "unknown key \"" + key + "\" " + table_->title + ". " +
                  (meant ? "Did you mean \"" + *meant + "\"?" : "The keys are: " + joined(keys)));
  }
}

Section Section::read_file(const fs::path& path, const Keys& keys) {
  try {
    const auto root = std::make_shared<const toml::table>(toml::parse(read_text(path)));
    return {std::make_shared<Table>(Table{root, *root, path, "at the top level"}), keys};
  } catch (const toml::parse_error& error) {
    throw UsageError(path.string() + ":" + std::to_string(error.source().begin.line),
                     "not valid TOML: " + std::string(error.description()));
  }
}

std::vector<Section> Section::sections(const std::string& key, const Keys& keys,
                                       size_t most) const {
  std::vector<Section> result;
  const std::string heading = most == 1 ? "[" + key + "]" : "[[" + key + "]]";
  const auto add = [&](const toml::node& node) {
    if (!node.is_table()) fail(key, key + " must be a " + heading + " table, not " + kind_of(node));
    result.push_back({std::make_shared<Table>(
                          Table{table_->root, *node.as_table(), table_->file, "in " + heading}),
                      keys});
    if (result.size() > most) {
      result.back().fail("",
                         "too many " + heading + " tables: the limit is " + std::to_string(most));
    }
  };
  if (const toml::node* node = table_->values.get(key); node != nullptr && node->is_array()) {
    for (const toml::node& item : *node->as_array()) add(item);
  } else if (node != nullptr) {
    add(*node);
  }
  return result;
}

bool Section::has(const std::string& key) const { return table_->values.contains(key); }

bool Section::is_list(const std::string& key) const { return table_->values[key].is_array(); }

std::string Section::origin(const std::string& key) const {
  const toml::node* node = table_->values.get(key);
  const auto line = (node != nullptr ? node->source() : table_->values.source()).begin.line;
  return table_->file.string() + ":" + std::to_string(line);
}

void Section::fail(const std::string& key, const std::string& cause) const {
  throw UsageError(origin(key), cause);
}

void Section::require(const std::string& key) const {
  if (!has(key)) fail(key, "the key \"" + key + "\" is missing " + table_->title);
}

std::optional<std::string> Section::text(const std::string& key) const {
  const toml::node* node = table_->values.get(key);
  if (node == nullptr) return std::nullopt;
  if (!node->is_string()) fail(key, key + " must be a string in quotes, not " + kind_of(*node));
  std::string value = trimmed(node->as_string()->get());
  if (value.empty()) fail(key, key + " is empty");
  if (std::ranges::any_of(value, [](uint8_t letter) { return letter < ' ' || letter == 0x7f; })) {
    fail(key, key + " has a control character in it");
  }
  return value;
}

std::optional<std::vector<std::string>> Section::list(const std::string& key) const {
  const toml::node* node = table_->values.get(key);
  if (node == nullptr) return std::nullopt;
  std::vector<std::string> items;
  const auto add = [&](const toml::node& item) {
    if (!item.is_string()) fail(key, key + " must be a list of strings, but has " + kind_of(item));
    std::istringstream words(item.as_string()->get());
    for (std::string word; std::getline(words, word, ',');) items.push_back(trimmed(word));
  };
  if (node->is_array()) {
    for (const toml::node& item : *node->as_array()) add(item);
  } else {
    add(*node);
  }
  return items;
}

std::optional<std::string> Section::scalar(const std::string& key) const {
  const toml::node* node = table_->values.get(key);
  if (node == nullptr) return std::nullopt;
  if (node->is_string()) return text(key);
  if (node->is_integer()) return std::to_string(node->as_integer()->get());
  if (!node->is_floating_point()) fail(key, key + " must be a number, not " + kind_of(*node));
  std::ostringstream number;
  number.precision(15);
  number << node->as_floating_point()->get();
  return number.str();
}

std::optional<uint64_t> Section::number(const std::string& key, uint64_t least,
                                        uint64_t most) const {
  const auto written = scalar(key);
  if (!written) return std::nullopt;
  const auto value = parse_number(*written);
  if (!value || *value < least || *value > most) {
    fail(key, key + " is " + (table_->values[key].is_string() ? '"' + *written + '"' : *written) +
                  ", but must be a whole number from " + std::to_string(least) + " to " +
                  std::to_string(most));
  }
  return value;
}

std::optional<uint64_t> Section::size(const std::string& key, uint64_t most) const {
  const auto written = scalar(key);
  if (!written) return std::nullopt;
  const auto value = parse_size(*written);
  if (!value || *value == 0) {
    fail(key, key + " is \"" + *written +
                  "\", but must be a number of bytes above 0, such as 4096 or \"1MiB\"");
  }
  if (*value > most)
    fail(key, key + " " + *written + " is too large: the limit is " + size_text(most));
  return value;
}

size_t Section::choice(const std::string& key, const Keys& words) const {
  const auto written = text(key);
  if (!written) return 0;
  const auto found = std::ranges::find(words, lowered(*written));
  if (found == words.end())
    fail(key, key + " is \"" + *written + "\", but must be one of: " + joined(words));
  return static_cast<size_t>(found - words.begin());
}

fs::path Section::path(const std::string& key) const {
  const auto written = text(key);
  if (!written) return {};
  const char* home = std::getenv("HOME");
  if (written->starts_with("~/") && home != nullptr) return fs::path(home) / written->substr(2);
  return fs::absolute(table_->file).parent_path() / *written;
}

}  // namespace uroce::emulator
