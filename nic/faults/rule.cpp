#include "nic/faults/rule.hpp"

#include <algorithm>
#include <sstream>

#include "transport/wire/opcode.hpp"

namespace uroce::nic {
namespace {

using namespace std::chrono_literals;
using Words = Fields::Words;

constexpr std::array action_names{"drop", "duplicate", "delay",   "reorder",   "corrupt",   "ecn",
                                  "rnr",  "nak",       "fail-qp", "port-down", "fail-alloc"};

constexpr std::array<FaultField, 16> known_fields{{
    {"device", "Only on this device [all]"},
    {"peer", "Only frames to or from this device or IP address [any]"},
    {"direction", "tx or rx [both]"},
    {"qp", "A QP's number, or a static QP's name; 1 is the CM"},
    {"opcode", "Names or numbers: write, ack, READ_REQUEST, 0x0a"},
    {"psn", "A PSN, or +N for the Nth after the QP's first"},
    {"try", "Only the Nth time that a packet is seen"},
    {"skip", "Let the first N matches pass"},
    {"count", "Apply at most N times"},
    {"probability", "Such as 0.02 or 2% [1]"},
    {"seed", "Repeats the choices of an earlier run [random]"},
    {"delay", "For delay, and the longest wait for reorder [10ms]"},
    {"nak", "For nak: sequence, invalid, access or operational [operational]"},
    {"object", "For fail-alloc: pd, mr, mw, ah, cq, srq, qp or channel [any]"},
    {"for", "Remove the fault after this long"},
    {"pid", "Only this process's traffic"},
}};

bool is_named(uint8_t opcode, const std::string& word) {
  using enum wire::Operation;
  static const std::map<std::string, wire::Operation> groups{{"send", send},
                                                             {"write", write},
                                                             {"read", read},
                                                             {"flush", flush},
                                                             {"read-response", read_response},
                                                             {"ack", acknowledge}};
  const wire::OpcodeInfo& info = wire::info(opcode);
  if (const auto group = groups.find(word); group != groups.end())
    return info.operation == group->second;
  if (word == "atomic") return info.operation == compare_swap || info.operation == fetch_add;
  if (word == "request")
    return info.name != nullptr && !info.is_response() && info.operation != congestion;
  if (word == "response") return info.is_response();
  return parse_number(word) == opcode || word == plain_word(wire::opcode_name(opcode)) ||
         (info.name != nullptr && word == plain_word(info.name));
}

std::bitset<256> opcodes_named(const std::string& word) {
  std::bitset<256> opcodes;
  for (size_t opcode = 0; opcode < opcodes.size(); ++opcode)
    opcodes[opcode] = is_named(static_cast<uint8_t>(opcode), word);
  return opcodes;
}

void read_matching(const Fields& in, FaultSpec& spec) {
  if (in.has("direction")) {
    if (const size_t way = in.choice("direction", {"tx", "rx", "both"}); way < 2)
      spec.direction = static_cast<Direction>(way);
  }
  if (in.has("peer")) {
    spec.peer.emplace();
    if (const auto ip = Ip::parse(trimmed(in.text("peer")))) spec.peer->ips = {*ip};
  }
  if (in.has("qp")) {
    if (!parse_number(in.text("qp"))) in.must_be("qp", "a QP's number, or the name of a static QP");
    spec.qpn = Qpn{static_cast<uint32_t>(in.number("qp", 1, mask24))};
  }
  if (in.has("psn")) {
    spec.psn_is_relative = in.text("psn").starts_with('+');
    spec.psn =
        Psn(static_cast<uint32_t>(in.number("psn", 0, mask24, spec.psn_is_relative ? 1 : 0)));
  }
  if (in.has("try")) spec.attempt = static_cast<uint32_t>(in.number("try", 1, UINT32_MAX));
  if (in.has("pid")) spec.pid = static_cast<uint32_t>(in.number("pid", 1, INT32_MAX));

  // A response has its request's PSN, and is seldom what "drop PSN 5" means.
  const bool refuses = spec.action == FaultAction::rnr || spec.action == FaultAction::nak;
  spec.opcodes = spec.psn || refuses ? opcodes_named("request") : ~spec.opcodes;
  if (spec.action == FaultAction::rnr) spec.opcodes = opcodes_named("send");
  if (in.has("opcode")) {
    spec.opcodes.reset();
    std::istringstream words(in.text("opcode") + ",");  // So that an empty word is read too.
    for (std::string word; std::getline(words, word, ',');) {
      const auto named = opcodes_named(plain_word(word));
      if (named.none())
        in.must_be(
            "opcode",
            "numbers or names such as write, read, send, atomic, ack, read-response or WRITE_ONLY");
      spec.opcodes |= named;
    }
  }
  if (refuses && spec.direction == Direction::tx)
    in.must_be("direction", "rx: it is the receiver of a request that refuses it");
  if (refuses) spec.direction = Direction::rx;
}

// A field that the action would ignore is a mistake.
void check_fields(const FaultFields& fields, FaultAction action) {
  const auto suits = [&](const std::string& key) {
    if (key == "action" || key == "for" || key == "device") return true;
    if (action == FaultAction::port_down) return false;
    if (key == "delay") return action == FaultAction::delay || action == FaultAction::reorder;
    if (key == "nak") return action == FaultAction::nak;
    if (key == "object") return action == FaultAction::fail_alloc;
    const bool about_frames = key == "peer" || key == "direction" || key == "qp" ||
                              key == "opcode" || key == "psn" || key == "try";
    return !about_frames || action != FaultAction::fail_alloc;
  };
  for (const auto& [key, value] : fields) {
    if (key != "action" &&
        std::ranges::find(known_fields, key, &FaultField::name) == known_fields.end()) {
      throw BadField(key,
                     "a fault has no field \"" + key + "\"; `uroce fault add --help` lists them");
    }
    if (!suits(key)) throw BadField(key, key + " does not apply to the action " + name(action));
  }
}

}  // namespace

const char* name(FaultAction action) { return action_names[static_cast<size_t>(action)]; }

std::span<const FaultField> fault_fields() { return known_fields; }

FaultSpec FaultSpec::parse(const FaultFields& fields, uint64_t seed) {
  const Fields in(fields);
  const Words actions(action_names.begin(), action_names.end());
  if (!in.has("action")) throw BadField("action", "a fault needs an action: " + joined(actions));
  FaultSpec spec{.fields = fields,
                 .action = static_cast<FaultAction>(in.choice("action", actions))};
  spec.fields["action"] = name(spec.action);
  check_fields(fields, spec.action);
  read_matching(in, spec);
  if (in.has("skip")) spec.skip = in.number("skip", 0, UINT64_MAX);
  if (!spec.waits_for_a_frame()) spec.count = 1;
  if (in.has("count")) spec.count = in.number("count", 1, UINT64_MAX);
  if (in.has("probability")) {
    spec.probability = in.share("probability");
    spec.fields.try_emplace("seed", std::to_string(seed));
  }
  if (spec.fields.contains("seed")) spec.seed = Fields(spec.fields).number("seed", 0, UINT64_MAX);
  spec.delay = in.has("delay") ? in.duration("delay") : 10ms;
  if (in.has("for")) spec.lifetime = in.duration("for");
  if (in.has("object")) {
    const Words objects{"pd", "mr", "mw", "ah", "cq", "srq", "qp", "channel"};
    spec.object = objects[in.choice("object", objects)];
  }
  constexpr std::array naks{Reason::fault_nak_sequence, Reason::fault_nak_invalid,
                            Reason::fault_nak_access, Reason::fault_nak_operational};
  spec.forced = spec.action == FaultAction::rnr ? Reason::fault_rnr : Reason::fault_injected;
  if (spec.action == FaultAction::nak) {
    spec.forced = in.has("nak")
                      ? naks[in.choice("nak", {"sequence", "invalid", "access", "operational"})]
                      : naks.back();
  }
  return spec;
}

bool FaultRule::applies(std::optional<uint64_t> choice) {
  const uint64_t number = matched++;
  if (number < spec.skip) return false;
  // Faults that share a seed must still choose apart from one another.
  const uint64_t stream = scramble(spec.seed) + static_cast<uint64_t>(spec.action);
  const uint64_t draw = scramble(scramble(stream) ^ choice.value_or(number));
  if (static_cast<double>(draw >> 11) * 0x1p-53 >= spec.probability) return false;
  for (uint64_t so_far = applied; so_far < spec.count;) {
    if (applied.compare_exchange_weak(so_far, so_far + 1)) return true;
  }
  return false;
}

}  // namespace uroce::nic
