// cm-check: rdma_cm servers, clients and observers that a test combines across processes.
#include "tests/verbs/cm/cm.hpp"

namespace check {
namespace {

constexpr const char* usage = R"(usage: cm-check serve ADDR PORT [--count N] [--reject]
       cm-check connect ADDR PORT [--cycles N | --stream SECONDS | --write TEXT | --hold N]
       cm-check serve|connect ADDR PORT --mix STEPS [--seed N]
       cm-check serve|connect ADDR PORT --flush
       cm-check options ADDR
       cm-check order ADDR
       cm-check watch
)";

Arguments parse(const std::vector<std::string>& words) {
  constexpr uint64_t most_steps = 10'000;  // Their receives are all posted at once.
  const uint64_t port = parse_number(words[2]);
  if (port > UINT16_MAX) throw std::invalid_argument("not a port: " + words[2]);
  Arguments arguments{words[1], static_cast<uint16_t>(port)};
  const bool serving = words[0] == "serve";
  for (size_t i = 3; i < words.size(); ++i) {
    const std::string& option = words[i];
    const auto value = [&] {
      if (++i == words.size()) throw std::invalid_argument(option + " needs a value");
      return words[i];
    };
    if (option == "--mix") {
      const uint64_t steps = parse_number(value());
      if (steps == 0 || steps > most_steps) throw std::invalid_argument("--mix takes 1 to 10000");
      arguments.mix = static_cast<uint32_t>(steps);
    } else if (option == "--flush") {
      arguments.flush = true;
    } else if (option == "--seed") {
      arguments.seed = parse_number(value());
    } else if (serving && option == "--reject") {
      arguments.reject = true;
    } else if (serving && option == "--count") {
      arguments.count = parse_number(value());
    } else if (!serving && option == "--cycles") {
      arguments.cycles = parse_number(value());
    } else if (!serving && option == "--stream") {
      arguments.stream_seconds = parse_number(value());
    } else if (!serving && option == "--hold") {
      arguments.hold = parse_number(value());
    } else if (!serving && option == "--write") {
      arguments.text = value();
    } else {
      throw std::invalid_argument("no such option: " + option);
    }
  }
  return arguments;
}

int run_command(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "options") return run_cases(option_cases(words[1]), false);
  if (words.size() == 2 && words[0] == "order") return run_cases(order_cases(words[1]), false);
  if (words.size() == 1 && words[0] == "watch") {
    watch();
  } else if (words.size() >= 3 && words[0] == "serve") {
    const Arguments arguments = parse(words);
    arguments.mix != 0 ? serve_mix(arguments) : serve(arguments);
  } else if (words.size() >= 3 && words[0] == "connect") {
    const Arguments arguments = parse(words);
    const auto client = arguments.mix != 0 ? connect_mix
                        : arguments.flush  ? connect_flush
                                           : connect;
    client(arguments);
  } else {
    throw std::invalid_argument("no such command");
  }
  return 0;
}

}  // namespace
}  // namespace check

int main(int argc, char** argv) {
  return check::run_program(argc, argv, check::usage, check::run_command);
}
