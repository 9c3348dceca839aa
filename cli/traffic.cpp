// `post` and `recv`.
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

bool succeeded(const Json& completion) { return completion["status"] == "success"; }

std::string describe_completion(const Json& completion, const std::string& operation) {
  if (!succeeded(completion))
    return operation + " failed: " + completion["status"].get<std::string>();
  if (completion.contains("value")) {
    const uint64_t value = completion["value"];
    return fmt::format("{}: success, the value was {:#x} ({})", operation, value, value);
  }
  std::string text = fmt::format("{}: success, {} bytes", operation, completion["length"].dump());
  if (completion.contains("imm"))
    text += fmt::format(", imm {:#x}", completion["imm"].get<uint32_t>());
  if (completion.contains("source_qpn")) {
    text += fmt::format(", from {} qp {:#x}", completion["source_ip"].get<std::string>(),
                        completion["source_qpn"].get<uint32_t>());
  }
  return text;
}

void print_completion(const Json& completion, const std::string& operation, bool json, bool raw) {
  if (json) return void(std::puts(json_text(completion).c_str()));
  const std::string bytes = boost::algorithm::unhex(completion.value("data", std::string()));
  if (!raw) {
    std::puts(describe_completion(completion, operation).c_str());
    print_dump(bytes);
  } else if (succeeded(completion)) {
    std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  } else {
    fmt::print(stderr, "uroce: {}\n", describe_completion(completion, operation));
  }
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw_errno("cannot write the output");
}

void print_causes(std::FILE* stream, const Json& entries) {
  for (const Json& entry : entries)
    fmt::print(stream, "  [{}] {}\n", entry["reason"].get<std::string>(),
               printable(entry["message"].get<std::string>()));
}

void stage(Client& client, const std::string& bytes) {
  constexpr size_t part = 256U << 10;
  if (bytes.size() > limits::posted_bytes)
    throw UsageError("the message is too long: the limit is " + size_text(limits::posted_bytes));
  for (size_t at = 0; at < bytes.size(); at += part) {
    client.call(
        {{"command", "post data"}, {"hex", boost::algorithm::hex_lower(bytes.substr(at, part))}});
  }
}

}  // namespace

int post_work(const CommonFlags& common, const PostFlags& flags) {
  Json request = request_for(common, "post");
  request.update({{"name", flags.qp}, {"operation", flags.operation}, {"count", flags.count}});
  for (const auto& [field, text] : flags.numbers) {
    const std::string flag = "--" + field;
    request[field] =
        field == "length" ? size_of(text, flag.c_str()) : number_of(text, flag.c_str());
  }
  Client client = Client::require(common.socket);
  if (flags.hex || flags.file) {
    request["data"] = true;
    stage(client, flags.hex ? from_hex(*flags.hex, "For other data use --file")
                            : from_file(*flags.file, limits::posted_bytes));
  }
  bool has_told_of_waiting = false;
  for (uint64_t left = flags.count; left != 0; request = {{"command", "post more"}}) {
    Json reply = client.call(request);
    for (Json& completion : reply["completions"]) {
      --left;
      if (!succeeded(completion)) completion["why"] = reply["why"];
      print_completion(completion, flags.operation, common.json, flags.raw);
      if (succeeded(completion)) continue;
      if (!common.json) print_causes(flags.raw ? stderr : stdout, reply["why"]);
      return 1;
    }
    flush_output();
    if (reply["completions"].empty() && !std::exchange(has_told_of_waiting, true)) {
      fmt::print(stderr, "uroce: waiting for the peer\n");
      print_causes(stderr, reply["why"]);
    }
  }
  return 0;
}

int receive_messages(const CommonFlags& common, const ReceiveFlags& flags) {
  using Clock = std::chrono::steady_clock;
  const auto timeout =
      flags.timeout ? parse_duration(*flags.timeout, std::chrono::days(365)) : std::nullopt;
  if (flags.timeout && !timeout)
    throw UsageError("--timeout", "\"" + *flags.timeout + "\" is not a time, such as 500ms or 10s");
  Client client = Client::require(common.socket);
  Json request = request_for(common, "recv");
  request["name"] = flags.qp;
  uint64_t left = flags.count.value_or(UINT64_MAX);
  int status = 0;
  for (Time heard_at = Clock::now();;) {
    request["most"] = left;
    if (timeout) {
      const Duration rest =
          std::clamp<Duration>(heard_at + *timeout - Clock::now(), {}, std::chrono::seconds(1));
      request["wait_us"] = rest / std::chrono::microseconds(1);
    }
    const Json messages = client.call(request);
    if (left == 0) return status;
    for (const Json& message : messages) {
      print_completion(message, message.value("operation", "receive"), common.json, flags.raw);
      if (!succeeded(message)) status = 1;
    }
    flush_output();
    request["taken"] = messages.size();
    left -= messages.size();
    if (!messages.empty()) {
      heard_at = Clock::now();
    } else if (timeout && Clock::now() - heard_at >= *timeout) {
      if (!flags.count) return status;
      throw std::runtime_error(fmt::format("{} of {} messages came, and then none for {}",
                                           *flags.count - left, *flags.count, *flags.timeout));
    }
  }
}

}  // namespace uroce::cli
