// The wire format, against frames that other implementations made.
#include <pcap/pcap.h>

#include <filesystem>
#include <vector>

#include "tests/unit/catch.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/packet.hpp"

namespace uroce {
namespace {

using Buffer = std::vector<uint8_t>;

const std::filesystem::path source_root = UROCE_SOURCE_DIR;

std::vector<Buffer> frames_of(const std::filesystem::path& file) {
  char error[PCAP_ERRBUF_SIZE];
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> capture(pcap_open_offline(file.c_str(), error),
                                                           pcap_close);
  REQUIRE(capture);
  std::vector<Buffer> frames;
  pcap_pkthdr* header = nullptr;
  const uint8_t* data = nullptr;
  while (pcap_next_ex(capture.get(), &header, &data) == 1) {
    frames.emplace_back(data, data + header->caplen);
  }
  return frames;
}

void check_all_valid(const std::filesystem::path& file) {
  INFO(file.filename().string());
  const auto frames = frames_of(file);
  REQUIRE(!frames.empty());
  for (const Buffer& frame : frames) {
    wire::Packet packet;
    REQUIRE(!wire::parse(frame, packet));
    CHECK(packet.info().operation != wire::Operation::reserved);
    CHECK(packet.icrc() == wire::compute_icrc(packet.ip));
  }
}

TEST_CASE("every frame that rxe sent parses, with a valid ICRC") {
  for (const std::string name :
       {"atomics", "ipv6", "multipacket", "rping", "rping-refused", "uc", "ud"}) {
    check_all_valid(source_root / "tests/captures" / ("rxe-" + name + ".pcap"));
  }
}

TEST_CASE("every RoCEv2 frame from hardware parses with a valid ICRC, and RoCE v1 is named") {
  const auto folder = source_root / "../shared/captures/hardware";
  if (!exists(folder)) {
    WARN("skipped: the captures from hardware are not in " << folder.string());
    return;
  }
  for (const std::string name : {"connectx4-write-ack", "connectx4lx-cnp", "vlan-cm-send"}) {
    check_all_valid(folder / (name + ".pcap"));
  }
  for (const Buffer& frame : frames_of(folder / "rocev1.pcap")) {
    wire::Packet packet;
    CHECK(wire::parse(frame, packet) == Refusal{Reason::roce_v1});
  }
}

}  // namespace
}  // namespace uroce
