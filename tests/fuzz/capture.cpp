// Files into `uroce explain`. An input that is a capture is read as it is; the files in
// tests/captures make good seeds. Any other is a script for frames with right checksums, which
// reach further. Every finding must name a frame of the file, and the reports must come out.
#include <sys/mman.h>

#include "explain/report.hpp"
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
  const explain::Analysis analysis(reader, {.limit = 2, .for_page = true});
  const explain::FrameCounts n = analysis.counts();
  require(n.roce + n.other + n.roce_v1 + n.copies + n.unreadable == analysis.frames(),
          "every frame is counted once");
  for (const explain::Finding& finding : analysis.findings().shown()) {
    const explain::FrameNumber& number = finding.event.frame;
    require(number.frame >= 1 && number.frame <= analysis.frames() &&
                number.segment <= analysis.split_counts().packets,
            "a finding names a packet of the file");
  }
  require(as_text(analysis, "\x1b").find('\x1b') == std::string::npos, "the text has no escapes");
  if (bytes.size() % 32 != 0) return;  // The page takes far longer than all the rest.
  require(as_page(analysis, "<hostile>").find("<hostile") == std::string::npos,
          "the file's name is no markup");
}

wire::Draft next_frame(Input& in, uint8_t* buffer) {
  const std::array<Ip, 2> hosts{Ip::from_v4("\x0a\0\0\1"), Ip::from_v4("\x0a\0\0\2")};
  constexpr std::array<uint32_t, 8> sizes{0, 0, 8, 13, 256, 512, 1024, 4096};
  const unsigned from = in.below(2);
  const wire::Route route({.source = hosts[from], .destination = hosts[1 - from]});
  wire::Headers headers{.opcode = in.mostly(static_cast<uint8_t>(in.below(0x18))),
                        .ack_request = in.below(4) != 0,
                        .syndrome = in.mostly(wire::syndrome::ack),
                        .dest_qpn = Qpn{1 + in.below(3)},
                        .psn = Psn(in.mostly<uint32_t>(in.below(24) - 4)),
                        .address = in.mostly<uint64_t>(0),
                        .length = in.mostly(sizes[in.below(sizes.size())])};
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

std::vector<uint8_t> scripted_capture(Input in) {
  std::vector<uint8_t> file;
  const auto append = [&](Bytes bytes) { file.insert(file.end(), bytes.begin(), bytes.end()); };
  append(bytes_of(std::array<uint32_t, 6>{0xa1b2c3d4, 0x40002, 0, 0, 0xffff, 1}));
  uint32_t second = 0;
  for (int left = 48; left != 0 && !in.empty(); --left, second += in.below(2)) {
    std::array<uint8_t, limits::frame_bytes> buffer{};
    const wire::Draft draft = next_frame(in, buffer.data());
    wire::seal(draft.ip());
    buffer[in.below(96)] ^= in.mostly<uint8_t>(0);
    const uint32_t held = std::min<uint32_t>(in.byte() < 224 ? 0xffff : in.byte(), draft.length);
    append(bytes_of(std::array<uint32_t, 4>{second, 0, held, draft.length}));
    append(draft.frame().first(held));
  }
  return file;
}

}  // namespace
}  // namespace uroce::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace uroce::fuzz;
  try {
    explain({data, size});
  } catch (const std::invalid_argument&) {
    explain(scripted_capture({data, size}));
  }
  return 0;
}
