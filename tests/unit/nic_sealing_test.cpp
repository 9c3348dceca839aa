// A frame that stays in the process gets an ICRC only when something looks at it.
#include "tests/sim/rig/station.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::sealing_test {
namespace {

size_t crcs = 0;

uint32_t count_short(uint32_t crc, Bytes bytes, const wire::CrcMask& mask) {
  ++crcs;
  return wire::table_crc().of_short(crc, bytes, mask);
}

// Host 1 writes to itself, or across the switch to host 2.
struct Writes : nic::FrameObserver {
  static constexpr uint32_t bytes = 16384;

  Writes(unsigned to, const nic::SwitchSettings& settings)
      : machine(1, settings), far(to == 1 ? one : two) {
    qp::Attributes attributes = rig::default_attributes;
    attributes.dest_qpn = receiver.qpn();
    one.bring_up(sender, attributes, rig::path_between(1, to));
    attributes.dest_qpn = sender.qpn();
    far.bring_up(receiver, attributes, rig::path_between(to, 1));
    crcs = 0;
  }

  void on_frame(const nic::FrameEvent& event) override {
    CHECK_NOTHROW(rig::parse_sound(event.frame));
    ++shown;
  }
  void run() {
    const Rkey from = one.add_region(0, bytes).key;
    const Rkey into = far.add_region(0, 2 * bytes).key;
    one.post(sender, {.opcode = WrOpcode::write, .sges = {{0, bytes, from}}, .rkey = into});
    for (int step = 0; step < 1000; ++step, machine.now += std::chrono::microseconds(1))
      machine.step();
    CHECK(receiver.endpoint.counters.writes == 1);
  }

  rig::Machine machine;
  const rig::StationOptions options{.on_switch = true,
                                    .tuning = {.crc = {count_short, wire::table_crc().of_long}}};
  rig::Station one{1, 2 * bytes, machine, options};
  rig::Station two{2, 2 * bytes, machine, options};
  rig::Station& far;
  rig::Qp& sender = one.add_qp();
  rig::Qp& receiver = far.add_qp();
  size_t shown = 0;
};

TEST_CASE("frames within a process have an ICRC only for those who look") {
  const unsigned to = GENERATE(1, 2);
  nic::SwitchSettings settings;
  settings.link.delay = std::chrono::microseconds(GENERATE(0, 5));
  Writes writes(to, settings);

  SECTION("nobody looks") {
    writes.run();
    CHECK(crcs == 0);
  }
  SECTION("an observer sees them whole") {
    writes.machine.set_observer(&writes);
    writes.run();
    CHECK(writes.shown > Writes::bytes / 4096);
  }
  SECTION("one that a fault corrupts is refused, in the middle of a train too") {
    writes.machine.set_faults({rig::make_fault({{"action", "corrupt"},
                                                {"direction", GENERATE("tx", "rx")},
                                                {"psn", "+2"},
                                                {"count", "1"}})});
    writes.run();
    CHECK(writes.far.count(Reason::icrc_mismatch) == 1);
    CHECK(crcs != 0);
  }
}

}  // namespace
}  // namespace uroce::sealing_test
