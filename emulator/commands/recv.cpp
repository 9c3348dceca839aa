// `recv`: the messages that a static QP has kept.
#include "emulator/commands/waiting.hpp"

namespace uroce::emulator {
namespace {

Json received_json(const Outcome& message) {
  const Completion& completion = message.completion;
  Json json{{"status", name(completion.status)}};
  if (completion.status != WcStatus::success) return json;
  const bool is_send = completion.opcode == WcOpcode::receive;
  const size_t grh = (completion.flags & wc_flag::grh) != 0 ? wire::grh_bytes : 0;
  json["operation"] = is_send ? "send" : "write";
  json["length"] = completion.length - grh;
  if (is_send) json["data"] = hex_of(Bytes(message.bytes).subspan(grh));
  if ((completion.flags & wc_flag::immediate) != 0) json["imm"] = be32toh(completion.immediate);
  if (grh != 0) {
    // An IPv4 header fills the GRH's second half.
    const uint8_t* const header = message.bytes.data();
    json["source_ip"] =
        (header[0] == 0 ? Ip::from_v4(header + 32) : Ip::from_v6(header + 8)).text();
    json["source_qpn"] = raw(completion.source_qpn);
  }
  return json;
}

Json oldest_of(const std::deque<Outcome>& messages, uint64_t most) {
  constexpr size_t most_bytes = 256U << 10;
  Json batch = Json::array();
  size_t bytes = 0;
  for (const Outcome& message : messages) {
    if (batch.size() == std::min<uint64_t>(most, 1024) || bytes >= most_bytes) break;
    batch.push_back(received_json(message));
    bytes += message.bytes.size();
  }
  return batch;
}

}  // namespace

// Messages are forgotten only when the reader's next request says that it has them, so a reader
// that dies loses none.
void receive_messages(const Command& command) {
  const Json& request = command.request;
  const auto [device, qp] = static_qp_of(command);
  Conversation& conversation = command.conversation;
  if (!conversation.read_qp) {
    conversation.read_qp = qp;
    conversation.reader = ++qp->readers;
  }
  if (conversation.read_qp != qp) throw std::runtime_error("the QP was removed");
  const uint64_t reader = conversation.reader;
  if (reader == qp->readers) qp->forget_messages(request.value("taken", size_t{0}));
  const auto most = request.at("most").get<uint64_t>();
  if (most == 0) return command.answer(Json::array());

  const Duration patience =
      std::chrono::microseconds(request.value("wait_us", uint32_t{1'000'000}));
  wait_on(*device, command, std::min(patience, longest_wait),
          [device = device, qp = qp, reader, most, answer = command.answer](bool is_last) {
            const QpConfig& config = qp->config();
            if (qp->has_ended()) throw std::runtime_error("the QP was removed");
            if (reader != qp->readers)
              throw std::runtime_error("another reader has taken the QP's messages over");
            const Json batch = oldest_of(qp->messages(), most);
            if (batch.empty() && config.recv_depth == 0) {
              throw UsageError(fmt::format(
                  "\"{0}\" keeps no messages: `uroce qp set {0} recv=keep`", config.name));
            }
            if (batch.empty() && !is_last) return false;
            if (const auto cause = batch.empty() ? qp->failure() : std::nullopt)
              throw std::runtime_error(in_error(*qp, *cause, *device));
            answer(batch);
            return true;
          });
}

}  // namespace uroce::emulator
