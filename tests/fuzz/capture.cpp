// Files into `uroce explain`. An input that is a capture is read as it is, and the seeds have one
// of each format. Any other is a script for frames with right checksums, in any tunnels and any
// format, which reach further. Every finding must name a frame of the file, and the reports must
// come out.
#include <sys/mman.h>

#include <sstream>

#include "explain/report/report.hpp"
#include "tests/fuzz/input.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/route.hpp"

namespace uroce::fuzz {
namespace {

void explain(Bytes bytes) {
  Fd file(::memfd_create("capture", 0), "memfd_create");
  require(::pwrite(file.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the file is written");
  explain::Reader reader(std::move(file));
  const explain::Analysis analysis(
      reader, {.limit = 2, .for_page = true, .checks_icrc = bytes.size() % 7 != 0, .port = 4792});
  const explain::FrameCounts n = analysis.counts();
  uint64_t counted = n.rdma() + n.other + n.copies + n.unreadable + n.wrapped + n.unsplit +
                     analysis.pauses().frames() + analysis.leftovers().unknown_link;
  for (const auto& [port, frames] : n.on_other_ports) counted += frames;
  require(counted == analysis.frames() || analysis.has_stopped(), "every frame is counted once");
  require(n.rdma() != 0 || !passed_over(analysis).empty(), "a capture with no RDMA is not clean");
  for (const explain::Finding& finding : analysis.findings().shown()) {
    const explain::FrameNumber& number = finding.event.frame;
    require(number.frame >= 1 && number.frame <= analysis.frames() &&
                number.segment <= analysis.split_counts().packets,
            "a finding names a packet of the file");
  }
  const auto text_by = [&](auto write, const char* name) {
    std::ostringstream out;
    write(out, analysis, name);
    return out.str();
  };
  require(text_by(explain::write_text, "\x1b").find('\x1b') == std::string::npos,
          "the text has no escapes");
  if (bytes.size() % 32 != 0) return;  // These two take far longer than all the rest.
  require(text_by(explain::write_json, "\"").ends_with("]\n}\n"), "the JSON is whole");
  require(text_by(explain::write_page, "<hostile>").find("<hostile") == std::string::npos,
          "the file's name is no markup");
}

wire::Draft next_frame(Input& in, uint8_t* buffer) {
  const std::array<Ip, 2> hosts{Ip::from_v4("\x0a\0\0\1"), Ip::from_v4("\x0a\0\0\2")};
  constexpr std::array<uint32_t, 8> sizes{0, 0, 8, 13, 256, 512, 1024, 4096};
  constexpr std::array<uint8_t, 8> syndromes{0x1f, 0x1f, 0x1f, 0, 0x3f, 0x60, 0x60, 0x61};
  const unsigned from = in.below(2);
  const wire::Route route({.source = hosts[from], .destination = hosts[1 - from]});
  wire::Headers headers{.opcode = in.mostly(static_cast<uint8_t>(in.below(0x18))),
                        .ack_request = in.below(4) != 0,
                        .syndrome = in.mostly(syndromes[in.below(syndromes.size())]),
                        .dest_qpn = Qpn{1 + in.below(3)},
                        .psn = Psn(in.mostly<uint32_t>(in.below(24) - 4)),
                        .msn = in.below(8),
                        .address = in.mostly<uint64_t>(0),
                        .length = in.mostly(sizes[in.below(sizes.size())]),
                        .operand = in.below(2)};
  if (headers.dest_qpn != gsi_qpn)
    return route.write(buffer, headers, sizes[in.below(sizes.size())]);

  headers.opcode = wire::op::ud | wire::op::send_only;
  headers.qkey = cm::gsi_qkey;
  const cm::Mad mad = cm::encode({.type = static_cast<cm::Type>(0x10 + in.below(9)),
                                  .transaction = in.below(2),
                                  .local_id = cm::Id{in.below(3)},
                                  .remote_id = cm::Id{in.below(3)},
                                  .qpn = Qpn{1 + in.below(3)},
                                  .mtu = static_cast<uint8_t>(in.below(7))});
  const wire::Draft draft = route.write(buffer, headers, mad.size());
  std::ranges::copy(mad, draft.payload());
  return draft;
}

using Data = std::vector<uint8_t>;

Data joined(std::initializer_list<Bytes> parts) {
  Data all;
  for (const Bytes part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Data in_ethernet(uint16_t type, Bytes packet) {
  Data header(wire::ethernet_bytes);
  store_be16(&header[12], type);
  return joined({header, packet});
}

Data in_ipv4(uint8_t protocol, Bytes packet) {
  Data header(wire::ipv4_bytes);
  header[0] = 0x45;
  header[9] = protocol;
  store_be16(&header[2], static_cast<uint16_t>(header.size() + packet.size()));
  return in_ethernet(wire::ether_type::ipv4, joined({header, packet}));
}

Data in_tunnel(unsigned kind, Bytes frame) {
  constexpr uint8_t gre = 47;
  constexpr uint8_t udp = wire::ip_protocol::udp;
  switch (kind) {
    case 0: return in_ipv4(4, frame.subspan(wire::ethernet_bytes));
    case 1: return in_ipv4(gre, joined({Data{0x20, 0, 0x65, 0x58, 0, 0, 1, 0}, frame}));
    case 2: return in_ipv4(gre, joined({Data{0, 0, 0x88, 0xbe}, frame}));
    case 3: return in_ipv4(gre, joined({Data{0x10, 0, 0x88, 0xbe}, Data(12), frame}));
    case 4: return in_ipv4(gre, joined({Data{0, 0, 0x22, 0xeb}, Data(12), frame}));
    case 5: return in_ipv4(udp, joined({Data{0, 0, 0x12, 0xb5, 0, 0, 0, 0, 8}, Data(7), frame}));
    default:
      return in_ipv4(
          udp, joined({Data{0, 0, 0x17, 0xc1, 0, 0, 0, 0, 1, 0, 0x65, 0x58}, Data(8), frame}));
  }
}

// The same packet in RoCE v1, or on InfiniBand with no GRH.
Data native_form(Bytes frame, bool is_local) {
  const Bytes ip = frame.subspan(wire::ethernet_bytes);
  const Bytes transport = ip.subspan(wire::ipv4_bytes + wire::udp_bytes);
  Data header(is_local ? 8 : wire::grh_bytes);
  header[1] = 2;
  header[is_local ? 7 : 23] = ip[15];
  header[is_local ? 3 : 39] = ip[19];
  store_be16(&header[4],
             static_cast<uint16_t>(is_local ? 2 + transport.size() / 4 : transport.size()));
  const Data packet = joined({header, transport});
  return is_local ? packet : in_ethernet(wire::ether_type::roce_v1, packet);
}

// pcap, pcapng with an interface for each kind of link, or ERF.
class CaptureFile {
 public:
  explicit CaptureFile(unsigned format) : format_(format) {
    if (format == pcap) append(std::array<uint32_t, 6>{0xa1b2c3d4, 0x40002, 0, 0, 0xffff, 1});
    if (format != pcapng) return;
    append(std::array<uint32_t, 7>{0x0a0d0d0a, 28, 0x1a2b3c4d, 1, 0, 0, 28});
    for (const uint32_t link : {1, 247}) append(std::array<uint32_t, 5>{1, 20, link, 0, 20});
  }

  void add(uint32_t microseconds, Bytes held, uint32_t length, bool is_infiniband) {
    const auto size = static_cast<uint32_t>(held.size());
    const uint32_t block = 32 + (size + 3) / 4 * 4;
    if (format_ == pcap) {
      append(std::array{microseconds / 1'000'000, microseconds % 1'000'000, size, length});
    } else if (format_ == pcapng) {
      append(std::array<uint32_t, 7>{6, block, is_infiniband, 0, microseconds, size, length});
    } else {
      if (bytes.empty() && held.empty()) return;  // Nothing would show that the file is ERF.
      Data header(is_infiniband ? 16 : 18);
      store(header.data(), uint64_t{microseconds} << 12);
      header[8] = is_infiniband ? 21 : 2;
      store_be16(&header[10], static_cast<uint16_t>(header.size() + size));
      store_be16(&header[14], static_cast<uint16_t>(std::max(length, 1U)));
      bytes.insert(bytes.end(), header.begin(), header.end());
    }
    bytes.insert(bytes.end(), held.begin(), held.end());
    if (format_ != pcapng) return;
    bytes.resize(bytes.size() + (-size & 3));
    append(block);
  }

  Data bytes;

 private:
  enum : unsigned { pcap, pcapng };

  void append(const auto& value) {
    bytes.insert(bytes.end(), bytes_of(value).begin(), bytes_of(value).end());
  }

  unsigned format_;
};

Data scripted_capture(Input in) {
  constexpr std::array<uint32_t, 4> steps{1, 10, 1000, 1'000'000};
  enum Framing : unsigned { roce_v1, infiniband };
  CaptureFile file(in.below(3));
  const unsigned framing = in.below(6);
  const Bytes tunnels = in.bytes(in.mostly<uint8_t>(in.byte() % 2) % 12);
  uint32_t time = 0;
  for (int left = 48; left != 0 && !in.empty(); --left) {
    std::array<uint8_t, limits::frame_bytes> buffer{};
    const wire::Draft draft = next_frame(in, buffer.data());
    wire::seal(draft.ip());
    Data frame = joined({draft.frame()});
    if (framing <= infiniband) frame = native_form(frame, framing == infiniband);
    if (in.byte() >= 248) frame = in_ethernet(0x8808, joined({Data{1, 1}, in.bytes(18)}));
    for (const uint8_t kind : framing != infiniband ? tunnels : Bytes())
      frame = in_tunnel(kind % 7, frame);
    frame[in.byte() % frame.size()] ^= in.mostly<uint8_t>(0);

    const Bytes held =
        Bytes(frame).first(std::min<size_t>(in.byte() < 224 ? 0xffff : in.byte(), frame.size()));
    // A switch's cut leaves no mark, and a retry or a mirror repeats the frame.
    const auto length = static_cast<uint32_t>(in.below(2) == 0 ? frame.size() : held.size());
    for (unsigned copies = 1 + in.mostly<uint8_t>(0) % (held.size() < 128 ? 110 : 3); copies != 0;
         --copies)
      file.add(time += steps[in.below(steps.size())], held, length, framing == infiniband);
  }
  return std::move(file.bytes);
}

}  // namespace
}  // namespace uroce::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace uroce::fuzz;
  try {
    explain({data, size});
  } catch (const std::invalid_argument&) {
    const Data script = scripted_capture({data, size});
    if (!script.empty()) explain(script);
  }
  return 0;
}
