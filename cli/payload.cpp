#include "cli/payload.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>

#include "cli/daemon_names.hpp"
#include "common/fd.hpp"
#include "common/values.hpp"
#include "emulator/config/config.hpp"

namespace uroce::cli {

uint64_t size_of(const std::string& text, const char* what) {
  if (const auto value = parse_size(text)) return *value;
  throw UsageError(what, "\"" + text + "\" is not a number of bytes");
}

uint64_t number_of(const std::string& text, const char* what) {
  if (const auto value = parse_number(text)) return *value;
  throw UsageError(what, "\"" + text + "\" is not a 64-bit number");
}

std::string from_hex(std::string text, const char* advice) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == ':'; });
  try {
    return boost::algorithm::unhex(text.substr(lowered(text).starts_with("0x") ? 2 : 0));
  } catch (const boost::algorithm::hex_decode_error&) {
    throw UsageError("\"" + text + "\" is not whole bytes in hexadecimal. " + advice);
  }
}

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

}  // namespace uroce::cli
