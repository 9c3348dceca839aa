// conform-planted [SWITCH | KEY=VALUE]...: runs the tester against the responder of responder.hpp,
// under a fake clock. It prints the report as JSON, and on standard error the simulated time and
// the number of malformed frames.
//
//   supports=LIST skip=NAME only=NAME length=N mtu=N psn=N seed=N reset=none|first
//   capture=FILE    also writes the run as pcap
//   iface=NAME      only serves on that interface, for `uroce conform` to test
//   peer=silent|mute|garbage|babble|chatter after=N    misbehaves so, from its Nth frame on
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <random>

#include "common/fd.hpp"
#include "conform/tester.hpp"
#include "tests/conform/responder.hpp"

namespace planted {
namespace {

using namespace std::chrono_literals;
using namespace uroce;

struct Arguments {
  std::string text(const char* key) const { return values.contains(key) ? values.at(key) : ""; }
  uint32_t number(const char* key, uint32_t usual) const {
    return values.contains(key) ? static_cast<uint32_t>(std::stoul(text(key), nullptr, 0)) : usual;
  }

  std::set<std::string> switches;
  std::map<std::string, std::string> values;
};

conform::Settings settings_from(const Arguments& arguments) {
  const std::string reset = arguments.text("reset");
  conform::Settings settings{.mac = {{2, 0, 0, 0, 0, 1}},
                             .ip = Ip::parse("10.0.0.1").value_or(Ip()),
                             .peer = Ip::parse("10.0.0.2").value_or(Ip()),
                             .qpn = Qpn{requester_qpn},
                             .peer_qpn = Qpn{own_qpn},
                             .psn = Psn(arguments.number("psn", 100)),
                             .reset = reset == "none"    ? conform::Reset::none
                                      : reset == "first" ? conform::Reset::first_psn
                                                         : conform::Reset::any_psn,
                             .address = region_address,
                             .rkey = Rkey{region_key},
                             .length = arguments.number("length", 128 << 10),
                             .mtu = arguments.number("mtu", 1024),
                             .depth = depth,
                             .timeout = 1ms,
                             .quiet = 20us,
                             .seed = arguments.number("seed", 1)};
  settings.receive_bytes = 3 * settings.mtu;
  if (!arguments.switches.contains("posts-receives-late")) settings.receives = receives;
  if (arguments.values.contains("supports"))
    settings.supports = conform::parse_operations(arguments.text("supports"));
  if (arguments.values.contains("skip")) settings.skip = {arguments.text("skip")};
  if (arguments.values.contains("only")) settings.only = {arguments.text("only")};
  return settings;
}

class Pcap {
 public:
  explicit Pcap(const std::string& path) {
    if (path.empty()) return;
    file_.open(path, std::ios::binary);
    file_.exceptions(std::ios::failbit | std::ios::badbit);
    write(bytes_of(std::array<uint32_t, 6>{0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1}));
  }

  void add(Time time, const Frame& frame) {
    const auto micros = static_cast<uint32_t>(time.time_since_epoch() / 1us);
    const auto size = static_cast<uint32_t>(frame.size());
    write(bytes_of(std::array{micros / 1000000, micros % 1000000, size, size}));
    write(frame);
  }

 private:
  void write(Bytes bytes) {
    if (file_.is_open())
      file_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }

  std::ofstream file_;
};

// What a broken peer sends in place of its answers.
std::vector<Frame> misbehave(const std::string& way, const Responder& responder,
                             std::mt19937& random, uint32_t first_psn) {
  if (way == "silent" || way == "mute") return {};
  if (way == "chatter") return {responder.answer_frame(0x11, first_psn - 1, {0x1f, 0, 0, 0})};
  Frame bytes(random() % 64);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
  Frame frame = responder.answer_frame(static_cast<uint8_t>(0x0d + random() % 6),
                                       static_cast<uint32_t>(random()), bytes);
  if (way == "garbage") {
    frame[random() % frame.size()] ^= static_cast<uint8_t>(1 + random() % 255);
    if (random() % 2 == 0) frame.resize(random() % frame.size());
  }
  return {frame};
}

void simulate(const Arguments& arguments, const conform::Settings& settings, Responder& responder) {
  conform::Tester tester(settings);
  Pcap pcap(arguments.text("capture"));
  const std::string way = arguments.text("peer");
  const uint32_t well_for = way == "mute" ? 0 : arguments.number("after", 1);
  std::mt19937 random(static_cast<uint32_t>(settings.seed));
  Time now{};
  uint32_t frames = 0;
  for (tester.advance(now); !tester.is_finished(); tester.advance(now)) {
    if (now > Time{} + 10s) throw std::runtime_error("the run has no end");
    if (const auto psn = tester.reset_wanted()) {
      responder.reset(psn->value());
      tester.reset_done(now);
    }
    while (const auto frame = tester.take_frame(now += 1us)) {
      pcap.add(now, *frame);
      responder.receive(*frame);
      ++frames;
    }
    std::vector<Frame> answers = responder.take_answers();
    if (!way.empty() && frames > well_for)
      answers = misbehave(way, responder, random, settings.psn.value());
    for (const Frame& answer : answers) {
      pcap.add(now += 1us, answer);
      tester.receive(now, answer);
    }
    if (answers.empty() && tester.deadline() != never) now = std::max(now, tester.deadline());
  }
  std::fputs(conform::to_json(tester.report()).c_str(), stdout);
  std::fprintf(stderr, "{\"microseconds\": %ld, \"malformed\": %u}\n", now.time_since_epoch() / 1us,
               responder.malformed);
}

void serve(const std::string& interface, Responder& responder) {
  const Fd socket(::socket(AF_PACKET, SOCK_RAW, 0), "socket");
  const sockaddr_ll address{AF_PACKET, htons(ETH_P_ALL),
                            static_cast<int>(if_nametoindex(interface.c_str()))};
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    throw_errno("bind");
  std::fputs("ready\n", stderr);
  for (Frame frame(9000);; frame.resize(9000)) {
    const ssize_t size = recv(socket.get(), frame.data(), frame.size(), 0);
    if (size < 0) throw_errno("recv");
    frame.resize(static_cast<size_t>(size));
    responder.receive(frame);
    for (const Frame& answer : responder.take_answers())
      send(socket.get(), answer.data(), answer.size(), 0);
  }
}

}  // namespace
}  // namespace planted

int main(int argc, char** argv) try {
  planted::Arguments arguments;
  for (const std::string word : std::span(argv + 1, argv + argc)) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) arguments.switches.insert(word);
    if (equals != std::string::npos) arguments.values[word.substr(0, equals)] = &word[equals + 1];
  }
  const uroce::conform::Settings settings = planted::settings_from(arguments);
  planted::Responder responder(arguments.switches, settings.length, settings.mtu,
                               settings.psn.value());
  if (arguments.values.contains("iface")) planted::serve(arguments.text("iface"), responder);
  planted::simulate(arguments, settings, responder);
} catch (const std::exception& error) {
  std::fprintf(stderr, "conform-planted: %s\n", error.what());
  return 1;
}
