// `post`: a static QP makes a request.
#include <fmt/format.h>

#include <numeric>

#include "common/values.hpp"
#include "emulator/commands/waiting.hpp"

namespace uroce::emulator {

struct Posted {
  Device& device;
  std::shared_ptr<StaticQp> qp;
  std::shared_ptr<StaticQp::Posting> posting;
  Journal::WallTime began;
};

namespace {

// Throws unless the request has all of `needed`, and of the other fields only `allowed`.
void check_fields(const Json& request, std::initializer_list<std::string_view> needed,
                  std::initializer_list<std::string_view> allowed) {
  const std::string operation = request.at("operation");
  for (const char* field : {"addr", "rkey", "data", "length", "value", "compare", "imm"}) {
    const bool is_needed = std::ranges::count(needed, field) != 0;
    if (is_needed && !request.contains(field))
      throw UsageError(fmt::format("a {} needs its {}", operation, field));
    if (!is_needed && request.contains(field) && std::ranges::count(allowed, field) == 0)
      throw UsageError(fmt::format("a {} has no {}", operation, field));
  }
}

uint64_t number_in(const Json& request, const char* field, uint64_t most, uint64_t fallback = 0) {
  const Json value = request.value(field, Json(fallback));
  if (!value.is_number_unsigned() || value.get<uint64_t>() > most) {
    throw UsageError(fmt::format("{} is {}, but must be a whole number from 0 to {}", field,
                                 value.dump(), most));
  }
  return value;
}

// Its bytes are those that were staged and those of the request, or else count up from 0.
std::vector<uint8_t> payload_of(const Json& request, std::vector<uint8_t> staged) {
  if (!request.contains("data")) {
    if (!request.contains("length") && !request.contains("imm"))
      throw UsageError("say what to send: data, a file or a length");
    staged.resize(number_in(request, "length", limits::posted_bytes));
    std::iota(staged.begin(), staged.end(), uint8_t{0});
  } else if (request.contains("length")) {
    throw UsageError("give the data or a length, not both");
  }
  return staged;
}

Post post_of(const Json& request, std::vector<uint8_t> staged) {
  const std::string operation = request.at("operation");
  const uint64_t address = number_in(request, "addr", UINT64_MAX);
  const Rkey rkey{static_cast<uint32_t>(number_in(request, "rkey", UINT32_MAX))};
  const bool has_immediate = request.contains("imm");
  Post post{.unposted = number_in(request, "count", UINT64_MAX, 1)};
  SendRequest& work = post.request;
  work.immediate = htobe32(static_cast<uint32_t>(number_in(request, "imm", UINT32_MAX)));
  work.rdma = {address, rkey};
  if (operation == "write") {
    check_fields(request, {"addr", "rkey"}, {"data", "length", "imm"});
    work.opcode = has_immediate ? WrOpcode::write_immediate : WrOpcode::write;
    post.data = payload_of(request, std::move(staged));
  } else if (operation == "send") {
    check_fields(request, {}, {"data", "length", "imm"});
    work.opcode = has_immediate ? WrOpcode::send_immediate : WrOpcode::send;
    post.data = payload_of(request, std::move(staged));
  } else if (operation == "read") {
    check_fields(request, {"addr", "rkey", "length"}, {});
    work.opcode = WrOpcode::read;
    post.answer_bytes = static_cast<uint32_t>(number_in(request, "length", limits::posted_bytes));
  } else if (operation == "fetch-add") {
    check_fields(request, {"addr", "rkey"}, {"value"});
    work.opcode = WrOpcode::fetch_add;
    work.atomic = {address, number_in(request, "value", UINT64_MAX, 1), 0, rkey};
    post.answer_bytes = 8;
  } else if (operation == "compare-swap") {
    check_fields(request, {"addr", "rkey", "compare", "value"}, {});
    work.opcode = WrOpcode::compare_swap;
    work.atomic = {address, number_in(request, "compare", UINT64_MAX),
                   number_in(request, "value", UINT64_MAX), rkey};
    post.answer_bytes = 8;
  } else {
    throw UsageError("the operation must be write, read, send, fetch-add or compare-swap");
  }
  return post;
}

void check_can_post(const QpConfig& qp, const Post& post, const std::string& operation,
                    uint32_t port_mtu) {
  if (!qp.can_post) {
    throw UsageError(fmt::format(
        "to post, \"{0}\" must know its peer: `uroce qp set {0} peer_ip=IP peer_qpn=N`", qp.name));
  }
  if (qp.type != QpType::rc && operation != "send" &&
      (qp.type == QpType::ud || operation != "write"))
    throw UsageError(fmt::format("a {} QP cannot post a {}", name(qp.type), operation));
  if (qp.type == QpType::ud && post.data.size() > qp.attributes.mtu) {
    throw UsageError(
        fmt::format("a UD message is one packet, and the QP's mtu is {} bytes", qp.attributes.mtu));
  }
  if (std::min<size_t>(post.data.size() + post.answer_bytes, qp.attributes.mtu) > port_mtu) {
    throw UsageError(
        fmt::format("the QP's mtu is {}, and its link carries only {}: lower the one, "
                    "or raise the link's MTU",
                    qp.attributes.mtu, port_mtu));
  }
}

Json sent_json(const Outcome& outcome) {
  const Completion& completion = outcome.completion;
  Json json{{"status", name(completion.status)}};
  if (completion.status != WcStatus::success) return json;
  json["length"] = completion.length;
  if (completion.opcode == WcOpcode::read) {
    json["data"] = hex_of(outcome.bytes);
  } else if (!outcome.bytes.empty()) {
    json["value"] = load<uint64_t>(outcome.bytes.data());
  }
  return json;
}

// A wrong answer may not even reach the QP, so this has all that its peer has caused since.
Json why_of(const Posted& posted, Daemon& daemon) {
  const QpConfig& qp = posted.qp->config();
  Json entries = Json::array();
  for (const Journal::Entry& entry : daemon.journal().entries()) {
    const Incident& incident = entry.incident;
    const bool is_ours = incident.qpn ? incident.qpn == qp.qpn
                                      : incident.peer == qp.peer || incident.address == qp.peer;
    if (entry.device == posted.device.number() && entry.last >= posted.began && is_ours)
      entries.push_back(entry_json(entry, daemon.devices()));
  }
  return entries;
}

// The completions up to the first that failed, which ends the post.
Json take_completions(Post& post) {
  Json completions = Json::array();
  for (const Outcome& outcome : std::exchange(post.outcomes, {})) {
    completions.push_back(sent_json(outcome));
    if (outcome.completion.status != WcStatus::success) break;
  }
  return completions;
}

std::string no_way_to(const Ip& peer, int error) {
  return error == ETIMEDOUT
             ? "no ARP or ND answer came from " + peer.text() +
                   ". Check the address and the link, or give its MAC in a [[neighbour]]"
             : "there is no route to " + peer.text() + "; `uroce why` has more";
}

}  // namespace

// A request is too small for a long message, so its bytes come first, in parts.
void stage_post(const Command& command) {
  command.require_trust();
  const std::vector<uint8_t> part = bytes_in(command.request);
  std::vector<uint8_t>& staged = command.conversation.staged;
  if (staged.size() + part.size() > limits::posted_bytes)
    throw UsageError("the message is too long: the limit is " + size_text(limits::posted_bytes));
  staged.insert(staged.end(), part.begin(), part.end());
  command.answer(true);
}

void begin_post(const Command& command) {
  const auto [device, qp] = static_qp_of(command);
  Post post = post_of(command.request, std::exchange(command.conversation.staged, {}));
  const QpConfig& config = qp->config();
  check_can_post(config, post, command.request.at("operation"), device->host().state().rdma_mtu());
  if (const auto cause = qp->failure()) throw std::runtime_error(in_error(*qp, *cause, *device));
  if (config.type == QpType::ud)
    post.request.datagram = {.qpn = raw(config.attributes.dest_qpn),
                             .qkey = config.attributes.qkey};
  const auto now = std::chrono::system_clock::now();
  command.conversation.posted =
      std::make_shared<Posted>(Posted{*device, qp, qp->begin_post(std::move(post)), now});
  await_post(command);
}

void await_post(const Command& command) {
  const std::shared_ptr<Posted> posted = command.conversation.posted;
  if (!posted) throw UsageError("nothing has been posted");
  wait_on(posted->device, command, longest_wait,
          [posted, &daemon = command.daemon, answer = command.answer](bool is_last) {
            StaticQp::Posting& posting = *posted->posting;
            if (const int error = posting.route_error.value_or(0); error != 0)
              throw std::runtime_error(no_way_to(posted->qp->config().peer, error));
            const bool goes_on = posted->qp->advance(posting);
            const Json completions = take_completions(*posting.post);
            if (!completions.empty() && completions.back()["status"] == name(WcStatus::success)) {
              answer({{"completions", completions}});
              return true;
            }
            if (completions.empty() && !goes_on)
              throw std::runtime_error("the QP was reset, changed or removed meanwhile");
            if (completions.empty() && !is_last) return false;
            daemon.lcores().when_caught_up([=, &daemon] {
              answer({{"completions", completions}, {"why", why_of(*posted, daemon)}});
            });
            return true;
          });
}

}  // namespace uroce::emulator
