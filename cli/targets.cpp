// `mr` and `qp`.
#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>

#include "cli/actions.hpp"
#include "cli/client.hpp"
#include "cli/payload.hpp"
#include "cli/table.hpp"
#include "common/json.hpp"
#include "common/values.hpp"
#include "emulator/config/config.hpp"

namespace uroce::cli {
namespace {

constexpr uint64_t chunk_bytes = 256U << 10;
constexpr uint64_t default_length = 256;

Json request_about(const CommonFlags& common, const char* command, const std::string& name) {
  Json request = request_for(common, command);
  request["name"] = name;
  return request;
}

// The whole range is checked first, so that a write that does not fit changes nothing.
void check_range(const RegionFlags& flags, uint64_t offset, uint64_t length, uint64_t size) {
  if (offset <= size && length <= size - offset) return;
  throw UsageError(fmt::format("{} bytes at offset {} lie outside \"{}\", which has {} bytes",
                               length, offset, flags.name, size));
}

std::vector<uint64_t> words_of(std::string_view bytes) {
  std::vector<uint64_t> words;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) words.push_back(load<uint64_t>(&bytes[at]));
  return words;
}

std::string bytes_to_write(const RegionFlags& flags, uint64_t most) {
  if (flags.hex.has_value() + flags.text.has_value() + flags.file.has_value() +
          !flags.words.empty() !=
      1) {
    throw UsageError("say what to write with one of --hex, --u64, --text and --file");
  }
  if (flags.hex) return from_hex(*flags.hex, "For text use --text, and for a number --u64");
  if (flags.text) return *flags.text;
  if (flags.file) return from_file(*flags.file, most);
  std::string bytes;
  for (const std::string& text : flags.words) {
    const uint64_t word = number_of(text, "--u64");
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  return bytes;
}

std::string describe_change(const Json& result, bool is_new) {
  const std::string name = result["name"];
  if (result.contains("qpn")) {
    return fmt::format("{} is in RTS, and expects PSN {}.", name, result["expected_psn"].dump()) +
           (is_new ? fmt::format(" Its number is {:#x}.", result["qpn"].get<uint32_t>()) : "");
  }
  if (!result.contains("rkey")) return name + " was removed.";
  return fmt::format("{} has {} at {:#x}, and the rkey {:#x}.", name, size_text(result["size"]),
                     result["addr"].get<uint64_t>(), result["rkey"].get<uint32_t>());
}

}  // namespace

void read_region(const CommonFlags& common, const RegionFlags& flags) {
  Client client = Client::require(common.socket);
  const Json region = client.call(request_about(common, "mr describe", flags.name));
  const uint64_t size = region["size"];
  const uint64_t offset = size_of(flags.offset, "offset");
  const uint64_t rest = size - std::min(offset, size);
  const uint64_t length = !flags.length.empty() ? size_of(flags.length, "length")
                          : flags.raw           ? rest
                                                : std::min(rest, default_length);
  check_range(flags, offset, length, size);
  if (flags.as_words && !flags.length.empty() && length % 8 != 0)
    throw UsageError("--u64", "the length must be a multiple of 8");

  std::string all_hex;
  for (uint64_t at = offset; at < offset + length; at += chunk_bytes) {
    const std::string hex = client.call({{"command", "mr read"},
                                         {"name", flags.name},
                                         {"offset", at},
                                         {"length", std::min(chunk_bytes, offset + length - at)}});
    const std::string bytes = boost::algorithm::unhex(hex);
    if (common.json) {
      all_hex += hex;
    } else if (flags.raw) {
      std::fwrite(bytes.data(), 1, bytes.size(), stdout);
    } else if (flags.as_words) {
      uint64_t place = at;
      for (const uint64_t word : words_of(bytes))
        fmt::print("{:08x}  {:#018x}  {}\n", std::exchange(place, place + 8), word, word);
    } else {
      print_dump(bytes, at);
    }
  }
  if (!common.json) return;
  Json result{{"name", flags.name},
              {"offset", offset},
              {"addr", region["addr"].get<uint64_t>() + offset},
              {"length", length},
              {"hex", all_hex}};
  if (flags.as_words) result["u64"] = words_of(boost::algorithm::unhex(all_hex));
  std::puts(json_text(result, 2).c_str());
}

void write_region(const CommonFlags& common, const RegionFlags& flags) {
  Client client = Client::require(common.socket);
  const uint64_t size = client.call(request_about(common, "mr describe", flags.name))["size"];
  const uint64_t offset = size_of(flags.offset, "offset");
  const std::string bytes = bytes_to_write(flags, size);
  check_range(flags, offset, bytes.size(), size);
  for (size_t at = 0; at < bytes.size(); at += chunk_bytes) {
    client.call({{"command", "mr write"},
                 {"name", flags.name},
                 {"offset", offset + at},
                 {"hex", boost::algorithm::hex_lower(bytes.substr(at, chunk_bytes))}});
  }
  const Json result{{"name", flags.name}, {"offset", offset}, {"length", bytes.size()}};
  std::puts(common.json ? json_text(result, 2).c_str()
                        : printable(fmt::format("Wrote {} bytes at offset {} of {}.", bytes.size(),
                                                offset, flags.name))
                              .c_str());
}

void change_target(const CommonFlags& common, const std::string& command,
                   const TargetFlags& flags) {
  Json request = request_about(common, command.c_str(), flags.name);
  Json& fields = request["fields"] = Json::object();
  if (flags.name.find('=') != std::string::npos && command.ends_with("add"))
    throw UsageError(command, "the name comes before the keys");
  for (const std::string& word : flags.keys) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos)
      throw UsageError(command, "\"" + word + "\" is not of the form KEY=VALUE");
    const std::string key = trimmed(word.substr(0, equals));
    if (fields.contains(key)) throw UsageError(command, key + " is given twice");
    fields[key] = word.substr(equals + 1);
  }
  request["folder"] = flags.keys.empty() ? "/" : std::filesystem::current_path().string();
  const Json result = Client::require(common.socket).call(request);
  const std::string text = describe_change(result, command.ends_with("add"));
  std::puts((common.json ? json_text(result, 2) : printable(text)).c_str());
}

}  // namespace uroce::cli
