// verbs-check: runs named cases on the first RDMA device, between QPs of this one process.
#include <unistd.h>

#include <algorithm>

#include "tests/verbs/check/child.hpp"
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

constexpr const char* usage = "usage: verbs-check [--gid N] [--list] [--rxe] [CASE or PREFIX]...\n";

// A case's full name chooses it alone; any other word chooses the cases that start with it.
Cases choose(const std::vector<std::string>& words) {
  Cases all;
  for (auto group :
       {bytes_cases, posting_cases, window_cases, cq_cases, srq_cases, state_cases, datagram_cases,
        error_cases, refusal_cases, process_cases, limit_cases, release_cases, pinning_cases,
        habit_cases, paging_cases, xrc_cases, region_cases, extra_cases}) {
    for (Case& test : group()) all.push_back(std::move(test));
  }
  if (words.empty()) return all;
  for (auto group : {flush_cases, slow_page_cases, fresh_cases}) {
    for (Case& test : group()) all.push_back(std::move(test));
  }
  Cases chosen;
  for (const std::string& word : words) {
    const bool exact = std::any_of(all.begin(), all.end(), [&](auto& c) { return c.name == word; });
    const size_t before = chosen.size();
    for (const Case& test : all) {
      if (exact ? test.name == word : test.name.starts_with(word)) chosen.push_back(test);
    }
    if (chosen.size() == before) throw std::invalid_argument("no such case or option: " + word);
  }
  return chosen;
}

constexpr const char* alone_flag = "--alone";

// For the cases that arrange the allocator's heaps, which must be new ones.
std::function<void()> in_a_new_program(const std::string& name) {
  return in_a_child([name] {
    execl("/proc/self/exe", "verbs-check", alone_flag, "--gid", std::to_string(gid_index).c_str(),
          name.c_str(), nullptr);
    fail("exec failed");
  });
}

int run_command(const std::vector<std::string>& arguments) {
  bool list = false;
  bool on_rxe = false;
  bool is_alone = false;
  std::vector<std::string> words;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == after_exec_flag) return run_after_exec();
    if (arguments[i] == "--list") {
      list = true;
    } else if (arguments[i] == alone_flag) {
      is_alone = true;
    } else if (arguments[i] == "--rxe") {
      on_rxe = true;
    } else if (arguments[i] == "--gid" && i + 1 < arguments.size()) {
      gid_index = static_cast<int>(parse_number(arguments[++i]));
    } else {
      words.push_back(arguments[i]);
    }
  }
  Cases cases = choose(words);
  for (Case& test : cases) {
    if (!is_alone && test.name.starts_with("glibc_")) test.run = in_a_new_program(test.name);
  }
  if (is_alone) {
    cases.front().run();
    return 0;
  }
  if (!list) return run_cases(cases, on_rxe);
  for (const Case& test : cases) say("%s", test.name.c_str());
  return 0;
}

}  // namespace
}  // namespace check

int main(int argc, char** argv) {
  return check::run_program(argc, argv, check::usage, check::run_command);
}
