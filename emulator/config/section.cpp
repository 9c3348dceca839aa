#include "emulator/config/section.hpp"

#include <sstream>

#include "common/values.hpp"
#include "emulator/config/document.hpp"
#include "emulator/config/suggestions.hpp"

namespace uroce::emulator {
namespace {

namespace fs = std::filesystem;

std::string kind_of(const toml::node& node) {
  std::ostringstream text;
  text << (node.is_integer() || node.is_array() ? "an " : "a ") << node.type();
  return text.str();
}

std::string heading_of(const Section::Form& form) {
  return form.most == 1 || form.is_mostly_lone ? "[" + form.name + "]" : "[[" + form.name + "]]";
}

std::string advice_on(const std::string& key, const Section::Keys& keys,
                      const Section::Forms& forms) {
  Section::Keys homes;
  for (const Section::Form& form : forms) {
    if (std::ranges::find(form.keys, key) != form.keys.end()) homes.push_back(heading_of(form));
  }
  const std::string all = "The keys are: " + joined(keys);
  if (!homes.empty()) return "It is a key of " + joined(homes) + ". " + all;
  const auto meant = meant_key(key, keys);
  return meant ? "Did you mean \"" + *meant + "\"?" : all;
}

}  // namespace

struct Section::File {
  fs::path path;
  toml::table root;
  Forms forms;
  std::string origin{};  // Of every key, if they have no lines.
};

struct Section::Table {
  std::shared_ptr<const File> file;
  const toml::table& values;
  std::string title;
};

Section::Section(std::shared_ptr<const Table> table, const Keys& keys) : table_(std::move(table)) {
  for (const auto& [name, value] : table_->values) {
    const std::string key(name.str());
    if (std::ranges::find(keys, key) != keys.end()) continue;
    fail(key, "unknown key \"" + excerpt(key) + "\" " + table_->title + ". " +
                  advice_on(key, keys, table_->file->forms));
  }
}

Section Section::read_file(const fs::path& path, const Forms& forms) {
  const auto file = std::make_shared<const File>(File{path, read_document(path), forms});
  Keys names;
  for (const Form& form : forms) names.push_back(form.name);
  return {std::make_shared<Table>(Table{file, file->root, "at the top level"}), names};
}

Section Section::of_fields(const Fields& fields, const Form& form, const std::string& origin,
                           const fs::path& folder) {
  toml::table values;
  for (const auto& [key, value] : fields) values.insert(key, value);
  const auto file =
      std::make_shared<const File>(File{folder / "", std::move(values), {form}, origin});
  return {std::make_shared<Table>(Table{file, file->root, "in " + heading_of(form)}), form.keys};
}

Fields Section::fields(const Keys& keys) const {
  Fields fields;
  for (const std::string& key : keys) {
    if (has(key)) fields[key] = is_list(key) ? joined(*list(key)) : *scalar(key);
  }
  return fields;
}

std::vector<Section> Section::sections(const std::string& key) const {
  const Form& form = *std::ranges::find(table_->file->forms, key, &Form::name);
  const std::string heading = heading_of(form);
  std::vector<Section> result;
  const auto add = [&](const toml::node& node) {
    if (!node.is_table()) fail(key, key + " must be a " + heading + " table, not " + kind_of(node));
    result.push_back(
        {std::make_shared<Table>(Table{table_->file, *node.as_table(), "in " + heading}),
         form.keys});
    if (result.size() > form.most) {
      result.back().fail(
          "", "too many " + heading + " tables: the limit is " + std::to_string(form.most));
    }
  };
  if (const toml::node* node = table_->values.get(key); node != nullptr && node->is_array()) {
    for (const toml::node& item : *node->as_array()) add(item);
  } else if (node != nullptr) {
    add(*node);
  }
  return result;
}

std::optional<Section> Section::inner(const std::string& key, const Keys& keys) const {
  const toml::table* values = table_->values[key].as_table();
  if (values == nullptr) return std::nullopt;
  return Section(std::make_shared<Table>(Table{table_->file, *values, "in " + key}), keys);
}

bool Section::has(const std::string& key) const { return table_->values.contains(key); }

bool Section::is_list(const std::string& key) const { return table_->values[key].is_array(); }

std::string Section::origin(const std::string& key) const {
  if (!table_->file->origin.empty()) return table_->file->origin;
  const toml::node* node = table_->values.get(key);
  const auto line = (node != nullptr ? node->source() : table_->values.source()).begin.line;
  return table_->file->path.string() + ":" + std::to_string(line);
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

std::optional<std::string> Section::scalar(const std::string& key,
                                           const std::string& wanted) const {
  const toml::node* node = table_->values.get(key);
  if (node == nullptr) return std::nullopt;
  if (node->is_string()) return text(key);
  if (node->is_integer()) return std::to_string(node->as_integer()->get());
  if (!node->is_floating_point()) fail(key, key + " must be " + wanted + ", not " + kind_of(*node));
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

std::optional<bool> Section::boolean(const std::string& key) const {
  if (!table_->values[key].is_string()) return table_->values[key].value_exact<bool>();
  const std::string word = lowered(*text(key));
  return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

std::optional<Duration> Section::duration_or_never(const std::string& key) const {
  const auto written = scalar(key);
  if (!written) return std::nullopt;
  if (lowered(*written) == "never") return Duration::max();
  const auto value = parse_duration(*written, std::chrono::days(365));
  if (!value || *value == Duration::zero()) {
    fail(key, key + " is \"" + *written +
                  "\", but must be \"never\", or a time with its unit, such as \"30s\", \"10min\" "
                  "or \"2h\", above 0 and of up to a year");
  }
  return value;
}

size_t Section::choice(const std::string& key, const Keys& words) const {
  const auto written = text(key);
  if (!written) return 0;
  std::string word = lowered(*written);
  std::ranges::replace_if(
      word, [](char letter) { return letter == '_' || letter == ' '; }, '-');
  const auto found = std::ranges::find(words, word);
  if (found == words.end())
    fail(key, key + " is \"" + *written + "\", but must be one of: " + joined(words));
  return static_cast<size_t>(found - words.begin());
}

fs::path Section::path(const std::string& key) const {
  const auto written = text(key);
  if (!written) return {};
  const char* home = std::getenv("HOME");
  if (written->starts_with("~/") && home != nullptr) return fs::path(home) / written->substr(2);
  return fs::absolute(table_->file->path).parent_path() / *written;
}

}  // namespace uroce::emulator
