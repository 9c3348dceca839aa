// The generator's command line.
#include <iostream>
#include <random>
#include <set>

#include "bench/native/generator.hpp"
#include "common/limits.hpp"

namespace uroce::bench {
namespace {

constexpr const char* usage = R"(Usage: uroce-gen OPTION...
Sends requests to static RC QPs, checks the answers and the bytes, and prints JSON.
Exits 1 on a NAK, a wrong byte or a lost frame.
  --iface NAME       a kernel interface, through af_packet
  --vdev DEVARGS     or a DPDK virtual device
  --pin              keep to the last allowed CPU
  --op NAME          write, read or fetch-add [write]
  --size BYTES       of a Write or Read: from 8 to the QP's mtu [8]
  --qpn N            repeatable; the QP's peer_qpn must equal it [0x11]
  --psn N            the PSN that each QP expects [0]
  --window N         requests in flight on each QP; at most its max_dest_rd_atomic [16]
  --seconds S        stop after this long [1; with --count, 60]
  --count N          stop after this many requests on each QP
  --singly           make the frames form no trains, as when each is for another QP
  --turns            run, and print, once for each line of standard input
  --mac MAC          the responder's [06:06:06:06:06:06]
  --ip ADDRESS       the responder's, IPv4 [192.168.3.3]
  --addr N           each QP uses 16 * size bytes from here; Fetch&Adds, this word [0x10000000]
  --rkey N           [0x1234]
  --echo             the peer is uroce-echo, so wrong answers are expected
  --one-way          expect no answers: for uroce-echo --sink, or to fill a pcap
Besides the timed requests, each QP sends 16 Writes first, and 16 Reads after Writes; or one
Fetch&Add before and one after.
)";

wire::Path read_path(const Arguments& arguments) {
  const auto mac = Mac::parse(arguments.text("--mac", "06:06:06:06:06:06"));
  const auto ip = Ip::parse(arguments.text("--ip", "192.168.3.3"));
  if (!mac) throw std::invalid_argument("--mac is not a MAC address");
  if (!ip || !ip->is_v4()) throw std::invalid_argument("--ip is not an IPv4 address");
  constexpr std::array<uint8_t, 4> source{192, 0, 2, 1};
  return {.destination_mac = *mac, .source = Ip::from_v4(source.data()), .destination = *ip};
}

Plan read_plan(const Arguments& arguments) {
  const auto number = [&](const char* name, uint32_t fallback, uint32_t least, uint32_t most) {
    return static_cast<uint32_t>(arguments.number(name, fallback, least, most));
  };
  const uint8_t opcode = opcode_named(arguments.text("--op", "write"));
  Plan plan{
      .peer = arguments.has("--one-way") ? Peer::none
              : arguments.has("--echo")  ? Peer::echo
                                         : Peer::responder,
      .path = read_path(arguments),
      .work = {.opcode = opcode,
               .size = number("--size", 8, 8, opcode == wire::op::fetch_add ? 8 : limits::mtu),
               .rkey = Rkey{number("--rkey", 0x1234, 0, UINT32_MAX)},
               .address = arguments.number("--addr", 0x10000000),
               .seed = std::random_device()(),
               .singly = arguments.has("--singly")},
      .psn = Psn(number("--psn", 0, 0, mask24)),
      .window = number("--window", 16, 1, 512),
      .count = arguments.number("--count", UINT64_MAX, 1),
      .seconds = arguments.seconds(arguments.has("--count") ? 60 : 1)};
  for (const uint64_t qpn : arguments.numbers("--qpn", 2, mask24 - 1)) {
    plan.qpns.push_back(Qpn{static_cast<uint32_t>(qpn)});
  }
  if (plan.qpns.empty()) plan.qpns.push_back(Qpn{0x11});
  if (std::set(plan.qpns.begin(), plan.qpns.end()).size() != plan.qpns.size()) {
    throw std::invalid_argument("a --qpn is given twice");
  }
  return plan;
}

void run_once(Generator& generator, uint32_t size) {
  const Outcome outcome = generator.run();
  const double rate = static_cast<double>(outcome.requests) / outcome.seconds;
  print_result({{"requests", outcome.requests},
                {"answers", outcome.answers},
                {"seconds", outcome.seconds},
                {"requests_per_second", rate},
                {"gbps", rate * size * 8e-9},
                {"next_psn", generator.next_psn().value()}});
}

void run(const Arguments& arguments) {
  Plan plan = read_plan(arguments);
  // The kernel would try to route answers that came to its own MAC. It gives up early on the
  // echo's, whose IP length is wrong, so they would cost less than the responder's.
  plan.path.source_mac = {{6, 6, 6, 6, 6, 7}};
  Station station(arguments, plan.path.source_mac);
  station.wait_for_link();
  station.run([&] {
    Generator generator(station, plan);
    if (!arguments.has("--turns")) return run_once(generator, plan.work.size);
    for (std::string line; std::getline(std::cin, line);) run_once(generator, plan.work.size);
  });
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  return uroce::bench::run_tool(argc, argv, uroce::bench::usage, uroce::bench::run);
}
