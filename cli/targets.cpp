// `mr read`, `mr write` and `qp reset`.
#include <fcntl.h>
#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>

#include "cli/actions.hpp"
#include "cli/client.hpp"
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

uint64_t size_of(const std::string& text, const char* what) {
  if (const auto value = parse_size(text)) return *value;
  throw UsageError(what, "\"" + text + "\" is not a number of bytes");
}

// The whole range is checked first, so that a write that does not fit changes nothing.
void check_range(const RegionFlags& flags, uint64_t offset, uint64_t length, uint64_t size) {
  if (offset <= size && length <= size - offset) return;
  throw UsageError(fmt::format("{} bytes at offset {} lie outside \"{}\", which has {} bytes",
                               length, offset, flags.name, size));
}

void print_dump(std::string_view bytes, uint64_t offset) {
  for (size_t at = 0; at < bytes.size(); at += 16) {
    std::string digits;
    std::string letters;
    for (const char byte : bytes.substr(at, 16)) {
      digits += fmt::format("{:02x} ", static_cast<uint8_t>(byte));
      letters += byte >= ' ' && byte <= '~' ? byte : '.';
    }
    fmt::print("{:08x}  {:48} |{}|\n", offset + at, digits, letters);
  }
}

std::vector<uint64_t> words_of(std::string_view bytes) {
  std::vector<uint64_t> words;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) words.push_back(load<uint64_t>(&bytes[at]));
  return words;
}

std::string from_hex(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == ':'; });
  try {
    return boost::algorithm::unhex(text.substr(lowered(text).starts_with("0x") ? 2 : 0));
  } catch (const boost::algorithm::hex_decode_error&) {
    throw UsageError(
        "\"" + text +
        "\" is not whole bytes in hexadecimal. For text use --text, and for a number --u64");
  }
}

// Stops one byte past `most`, which is enough to refuse it.
std::string from_file(const std::string& path, uint64_t most) {
  const Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw_errno("cannot read " + path);
  std::string bytes;
  std::array<char, 65536> block;
  while (bytes.size() <= most) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count < 0) throw_errno("cannot read " + path);
    if (count == 0) break;
    bytes.append(block.data(), static_cast<size_t>(count));
  }
  return bytes;
}

std::string bytes_to_write(const RegionFlags& flags, uint64_t most) {
  if (flags.hex.has_value() + flags.text.has_value() + flags.file.has_value() +
          !flags.words.empty() !=
      1) {
    throw UsageError("say what to write with one of --hex, --u64, --text and --file");
  }
  if (flags.hex) return from_hex(*flags.hex);
  if (flags.text) return *flags.text;
  if (flags.file) return from_file(*flags.file, most);
  std::string bytes;
  for (const std::string& text : flags.words) {
    const auto word = parse_number(text);
    if (!word) throw UsageError("--u64", "\"" + text + "\" is not a 64-bit number");
    bytes.append(reinterpret_cast<const char*>(&*word), sizeof *word);
  }
  return bytes;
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

void reset_qp(const CommonFlags& common, const std::string& name) {
  const Json qp = Client::require(common.socket).call(request_about(common, "qp reset", name));
  std::puts(common.json ? json_text(qp, 2).c_str()
                        : printable(fmt::format("{} is in RTS, and expects PSN {}.", name,
                                                qp["expected_psn"].dump()))
                              .c_str());
}

}  // namespace uroce::cli
