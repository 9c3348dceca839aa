// What a control client sends: any bytes, or a `fault add` with any fields. A request is refused
// with an exception or understood, and a fault that is understood can be matched against frames.
// Some inputs go through the real server, where no request may end its client.
#include "common/json.hpp"
#include "emulator/commands/request.hpp"
#include "nic/faults/matcher.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/unit/control_server.hpp"

namespace uroce::fuzz {
namespace {

using namespace emulator;
using namespace nic;

std::string text_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

std::string fault_request(Input& in) {
  constexpr std::array values{"",   "1",  "+3",     "0x11", "2%",       "0.5",  "10ms",
                              "tx", "rx", "access", "qp",   "ack,read", "1e400"};
  constexpr size_t actions = static_cast<size_t>(FaultAction::fail_alloc) + 1;
  FaultFields fields{{"action", name(static_cast<FaultAction>(in.below(actions)))}};
  for (unsigned left = in.below(6); left != 0; --left) {
    std::string& value = fields[fault_fields()[in.below(fault_fields().size())].name];
    value = values[in.below(values.size())];
    value += text_of(in.bytes(in.below(24)));
  }
  return json_text({{"command", "fault add"}, {"faults", Json::array({Json(fields)})}});
}

void exercise(const FaultSpec& spec, Input& in) {
  require(spec.probability >= 0 && spec.probability <= 1, "a probability is from 0 to 1");
  require(spec.delay >= Duration{} && spec.lifetime >= Duration{}, "no time is negative");
  const std::shared_ptr<FaultRule> rule(new FaultRule{spec, 1, 1000});
  FaultMatcher matcher;
  matcher.set({rule});
  const qp::Attributes attributes;
  for (int left = 16; left != 0 && !in.empty(); --left) {
    wire::Packet packet;
    packet.opcode = in.byte();
    packet.psn = Psn(in.below(4));
    const Party party{{1000 + in.below(2), 1}, Qpn{in.byte()}};
    const FaultRule* match = matcher.match({static_cast<Direction>(in.below(2)), packet, party,
                                            in.below(2) == 0 ? &attributes : nullptr});
    require(match == nullptr || party.owner.uid == 1000, "a fault spares other users");
  }
  require(rule->applied <= spec.count, "a fault keeps to its count");
}

// The daemon sends an exception from reading a request back as its error. One from matching, which
// an lcore does, it could not.
Message answer(Bytes text, Input& in) {
  std::vector<FaultSpec> specs;
  std::string reply = "{}";
  try {
    const Json request = parse_request(text);
    if (request.contains("hex")) bytes_in(request);
    for (const FaultFields& fields : faults_in(request))
      specs.push_back(FaultSpec::parse(fields, 1));
  } catch (const std::exception& error) {
    // The message quotes the client's bytes, and must still make a reply.
    reply = json_text(error.what());
    require(Json::accept(reply), "a refusal can be sent");
  }
  for (const FaultSpec& spec : specs) exercise(spec, in);
  return {0, {reply.begin(), reply.end()}};
}

// Requests of any kind, and then any bytes.
void serve_stream(Input& in) {
  std::string stream;
  for (unsigned left = in.below(4); left != 0; --left) {
    const auto kind = static_cast<protocol::Request>(in.below(8));
    stream += test::ControlServer::request(
        kind, in.below(2) == 0 ? fault_request(in) : text_of(in.bytes(in.byte())));
  }
  stream += text_of(in.bytes(in.byte()));
  test::ControlServer control(
      [&](const Message& request, const Respond& respond) { respond(answer(request.bytes, in)); });
  control.serve({stream});
  require(control.count(Reason::client_ended) == 0, "no request ends its client");
  require(control.server->connection_count() == 0, "a connection ends with its stream");
}

void serve(Input& in) {
  const uint8_t way = in.byte();
  if (way >= 192) return serve_stream(in);
  const std::string text = way % 2 == 0 ? fault_request(in) : text_of(in.bytes(SIZE_MAX));
  answer({reinterpret_cast<const uint8_t*>(text.data()), text.size()}, in);
}

}  // namespace
}  // namespace uroce::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uroce::fuzz::Input input(data, size);
  uroce::fuzz::serve(input);
  return 0;
}
