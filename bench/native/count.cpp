// The responder's path with no port and no clock, so that its instructions can be counted.
#include "bench/native/requests.hpp"
#include "bench/native/tool.hpp"
#include "mr/local_memory.hpp"
#include "transport/engine.hpp"
#include "transport/wire/icrc.hpp"

namespace uroce::bench {
namespace {

constexpr const char* usage = R"(Usage: uroce-count [OPTION]...
Takes 8-byte requests through the parser, the ICRC check and the transport, in bursts of 32.
Under callgrind, --toggle-collect='*respond_to_burst*' counts just that. Prints JSON.
  --op NAME    write, read or fetch-add [write]
  --count N    requests [32000]
  --singly     make them form no trains, as when each is for another QP
)";

constexpr size_t burst_frames = 32;
using FrameBuffer = std::array<uint8_t, limits::frame_bytes>;

// Every answer has left by the end of its pass, so the buffers go round.
class Drain : public transport::Outlet {
 public:
  uint8_t* take_buffer(const transport::QpContext&, wire::Reach, size_t) override {
    return buffers_[next_++ % burst_frames].data();
  }
  void send(std::span<const transport::Frame>) override {}
  void discard(const transport::Frame&) override {}
  void report(const Incident& incident) override {
    throw std::runtime_error(std::string("refused: ") + describe(incident.refusal.reason).id);
  }

 private:
  std::vector<FrameBuffer> buffers_{burst_frames};
  size_t next_ = 0;
};

[[gnu::noinline, gnu::flatten]] transport::Endpoint* accept(transport::Engine& engine, Bytes frame,
                                                            wire::Packet& packet) {
  packet = wire::blank_packet;
  if (wire::parse(frame, packet) ||
      wire::compute_icrc(packet.ip, engine.tuning().crc) != packet.icrc()) {
    throw std::runtime_error("a request is malformed");
  }
  return engine.receive(packet, wire::Reach::wire);
}

[[gnu::noinline]] void respond_to_burst(transport::Engine& engine, std::span<const Bytes> frames) {
  engine.begin(Time{});
  wire::Packet packet;
  while (!frames.empty()) {
    transport::Endpoint* taker = accept(engine, frames.front(), packet);
    frames = frames.subspan(1);
    frames = frames.subspan(engine.receive_train(packet, *taker, frames));
  }
  do {
    engine.finish();
  } while (engine.is_busy());
}

void run(const Arguments& arguments) {
  const Work work{.opcode = opcode_named(arguments.text("--op", "write")),
                  .qpn = Qpn{0x11},
                  .rkey = Rkey{0x1234},
                  .singly = arguments.has("--singly")};
  const uint64_t count = arguments.number("--count", 32000, 1, UINT32_MAX);
  constexpr std::array<uint8_t, 8> hosts{192, 0, 2, 1, 192, 0, 2, 2};
  const Requests requests({.source = Ip::from_v4(&hosts[0]), .destination = Ip::from_v4(&hosts[4])},
                          work);

  mr::PlainMemory memory;
  std::array<uint64_t, Requests::slots> words{};
  mr::Region region{{.key = work.rkey,
                     .access = rights::remote,
                     .length = sizeof words,
                     .place = {&memory, reinterpret_cast<uint64_t>(words.data())}}};
  mr::KeyTable keys;
  keys.add(region);

  Drain drain;
  transport::Endpoint endpoint(
      {.qpn = work.qpn, .keys = &keys, .leniency = {.any_peer = true, .reply_to_sender = true}});
  transport::Engine engine(drain);
  engine.add(endpoint);
  engine.configure(
      endpoint,
      {.access = rights::remote, .dest_qpn = work.qpn, .max_dest_rd_atomic = limits::rd_atomic},
      {});

  std::vector<FrameBuffer> buffers(burst_frames);
  std::vector<Bytes> frames;
  for (uint64_t done = 0; done < count; done += frames.size()) {
    frames.resize(std::min(burst_frames, count - done));
    for (size_t i = 0; i < frames.size(); ++i) {
      frames[i] = {buffers[i].data(), requests.write(buffers[i].data(), Psn(0) + done + i)};
    }
    respond_to_burst(engine, frames);
  }

  const transport::Counters totals = engine.totals();
  engine.remove(endpoint);
  const uint64_t executed = totals.writes + totals.reads + totals.atomics;
  if (executed != count) throw std::runtime_error("only " + std::to_string(executed) + " executed");
  print_result({{"requests", executed}, {"answers", totals.tx_packets}});
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  return uroce::bench::run_tool(argc, argv, uroce::bench::usage, uroce::bench::run);
}
