#include "emulator/config/document.hpp"

#include <fcntl.h>
#include <iconv.h>

#include "common/fd.hpp"
#include "common/values.hpp"
#include "emulator/config/config.hpp"
#include "emulator/config/outline.hpp"

namespace uroce::emulator {
namespace {

namespace fs = std::filesystem;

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

bool is_toml_value(const std::string& text) {
  try {
    return !toml::parse("value = " + text).empty();
  } catch (const toml::parse_error&) {
    return false;
  }
}

std::string_view line_of(std::string_view text, size_t line) {
  for (; line > 1 && !text.empty(); --line)
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return text.substr(0, text.find('\n'));
}

// What an editor or a web page has put in a line, and its writer cannot see or did not mean.
std::optional<std::string> advice_on_characters(std::string_view line) {
  if (const size_t at = line.find('\r'); at != std::string::npos && at + 1 != line.size())
    return "a line ends in CR alone; save the file with LF or CRLF line ends";
  if (line.starts_with("```")) return "``` is Markdown's fence around code; remove the line";
  if (line.substr(0, line.find_first_of("#\"'")).find("\u00a0") != std::string::npos)
    return "the line has a no-break space (U+00A0); use a plain space";
  return std::nullopt;
}

// The parser's words for 64KiB, 10.0.0.1 or a number above 2^63 - 1 do not say what to do.
std::optional<std::string> advice_on_quotes(std::string_view text, size_t line) {
  for (const std::string& value : bare_values(text, line)) {
    if (is_toml_value(value)) continue;
    if (value.starts_with("\u201c") || value.starts_with("\u2018"))
      return excerpt(value) + " has curly quotes; use straight ones";
    if (value.find(" = ") != std::string::npos) return std::nullopt;
    const char* quote = value.find('\\') == std::string::npos ? "\"" : "'";
    return "put " + excerpt(value) + " in quotes: " + quote + excerpt(value) + quote;
  }
  return std::nullopt;
}

}  // namespace

toml::table read_document(const fs::path& path) {
  const std::string text = read_text(path);
  const auto origin = [&](size_t line) { return path.string() + ":" + std::to_string(line); };
  if (const auto excess = find_excess(text)) throw UsageError(origin(excess->line), excess->cause);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    auto advice = advice_on_characters(line_of(text, line));
    if (!advice && error.description().find("cannot redefine") != std::string::npos &&
        line_of(text, line).find("[port]") != std::string::npos)
      advice = "for several devices, write [[port]] before each, the first too";
    if (!advice) advice = advice_on_quotes(text, line);
    throw UsageError(origin(line),
                     "not valid TOML: " + advice.value_or(std::string(error.description())));
  }
}

}  // namespace uroce::emulator
