// `uroce explain`.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "cli/actions.hpp"
#include "common/printable.hpp"
#include "explain/report/report.hpp"

namespace uroce::cli {
namespace {

// The writer of `run --capture` ends a moment after its command, and holds a lock until then.
void await_writer(const Fd& file) {
  for (int tries = 0; tries < 200; ++tries) {
    if (flock(file.get(), LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  flock(file.get(), LOCK_UN);
}

explain::Reader open_capture(const std::string& file) {
  const auto refuse = [&](const std::string& why) {
    return std::invalid_argument(fmt::format("{}: {}", printable(file), why));
  };
  if (file == "-" && ::isatty(STDIN_FILENO) != 0) throw refuse("standard input is a terminal");
  Fd fd(file == "-" ? ::dup(STDIN_FILENO) : ::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) throw refuse(std::strerror(errno));
  if (file != "-") await_writer(fd);
  try {
    return explain::Reader(std::move(fd));
  } catch (const std::invalid_argument& error) {
    throw refuse(error.what());
  }
}

void save_page(const std::string& path, const explain::Analysis& analysis,
               const std::string& file) {
  std::ofstream out(path, std::ios::binary);
  write_page(out, analysis, file);
  out.close();
  if (!out) throw_errno("cannot write " + printable(path));
}

}  // namespace

int explain_capture(const CommonFlags& common, const ExplainFlags& flags) {
  // With one name, as in `explain --html FILE`, that name is the capture.
  std::string file = flags.file;
  std::string page = flags.html.value_or("");
  if (file.empty()) std::swap(file, page);
  if (file.empty()) throw std::invalid_argument("name a capture, or - for standard input");
  const bool prints_page = flags.html && (page.empty() || page == "-");
  if (prints_page && common.json)
    throw std::invalid_argument(
        "--json and the page cannot share the output: use --html PAGE FILE");
  if (std::error_code ignored; std::filesystem::equivalent(file, page, ignored))
    throw std::invalid_argument("the page would overwrite the capture");

  explain::Reader reader = open_capture(file);
  const explain::Analysis analysis(reader, {.limit = flags.limit,
                                            .for_page = flags.html.has_value(),
                                            .checks_icrc = flags.icrc == "check",
                                            .port = flags.port});
  if (prints_page) {
    write_page(std::cout, analysis, file);
  } else {
    if (flags.html) save_page(page, analysis, file);
    (common.json ? explain::write_json : explain::write_text)(std::cout, analysis, file);
  }
  std::cout.flush();
  const std::vector<explain::PassedOver> unjudged = passed_over(analysis);
  for (const explain::PassedOver& part : unjudged)
    fmt::print(stderr, "uroce: not judged: {}\n", part.why);
  if (analysis.findings().total() != 0 && !analysis.has_stopped()) return 1;
  return unjudged.empty() ? 0 : 2;
}

}  // namespace uroce::cli
