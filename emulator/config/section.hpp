// One table of a TOML file, read key by key. Every error names the file, the line and the cause.
#pragma once

#include <memory>

#include "emulator/config/config.hpp"

namespace uroce::emulator {

class Section {
 public:
  using Keys = std::vector<std::string>;

  // A kind of table, written [name] or [[name]]. It may have `keys` and no others.
  struct Form {
    std::string name;
    size_t most;
    Keys keys;
    bool is_mostly_lone = false;  // Then messages write it [name], however many there may be.
  };
  using Forms = std::vector<Form>;
  static constexpr const char* an_ip = "an IP address";
  static constexpr const char* a_mac = "a MAC address such as 02:00:00:00:00:01";

  // The whole file, whose top level may have only these kinds of table.
  static Section read_file(const std::filesystem::path& path, const Forms& forms);

  // A table whose keys came with a command. `origin` names that, and relative paths start in
  // `folder`.
  static Section of_fields(const Fields& fields, const Form& form, const std::string& origin,
                           const std::filesystem::path& folder);

  // The tables of the form that is named `key`.
  std::vector<Section> sections(const std::string& key) const;

  // The table that is the key's value, if it is one. It may have `keys` and no others.
  std::optional<Section> inner(const std::string& key, const Keys& keys) const;

  bool has(const std::string& key) const;
  bool is_list(const std::string& key) const;
  // "file:line" of the key, or else of the table.
  std::string origin(const std::string& key = "") const;
  [[noreturn]] void fail(const std::string& key, const std::string& cause) const;
  void require(const std::string& key) const;

  std::optional<std::string> text(const std::string& key) const;
  // A list of strings, or one string with commas between the items.
  std::optional<std::vector<std::string>> list(const std::string& key) const;
  // A string or a number, as text, for the caller to parse.
  std::optional<std::string> scalar(const std::string& key,
                                    const std::string& wanted = "a number") const;
  std::optional<uint64_t> number(const std::string& key, uint64_t least, uint64_t most) const;
  std::optional<uint64_t> size(const std::string& key, uint64_t most) const;
  template <class T>
  T number_or(const std::string& key, uint64_t least, uint64_t most, T fallback) const {
    return static_cast<T>(number(key, least, most).value_or(fallback));
  }
  uint64_t size_or(const std::string& key, uint64_t most, uint64_t fallback) const {
    return size(key, most).value_or(fallback);
  }
  // Nothing if the key is absent, or is anything but true or false, bare or in quotes.
  std::optional<bool> boolean(const std::string& key) const;
  // "never" gives Duration::max().
  std::optional<Duration> duration_or_never(const std::string& key) const;
  // The index of the word among `words`, whatever its case. With no key, 0.
  size_t choice(const std::string& key, const Keys& words) const;
  // A relative path starts at the file's folder.
  std::filesystem::path path(const std::string& key) const;

  // Those of `keys` that it has, as of_fields() takes them.
  Fields fields(const Keys& keys) const;

  // `T::parse` of the key's string. `kind` names a T in an error.
  template <class T>
  T parsed(const std::string& key, const std::string& item, const char* kind) const {
    const auto value = T::parse(item);
    if (!value) fail(key, key + " has \"" + item + "\", which is not " + kind);
    return *value;
  }

 private:
  struct File;
  struct Table;
  Section(std::shared_ptr<const Table> table, const Keys& keys);

  std::shared_ptr<const Table> table_;
};

}  // namespace uroce::emulator
