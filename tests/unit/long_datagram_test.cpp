// A long datagram must give back the very frames that it was made of.
#include "transport/wire/long_datagram.hpp"

#include <random>

#include "tests/sim/rig/host.hpp"
#include "tests/unit/catch.hpp"
#include "transport/wire/icrc.hpp"
#include "transport/wire/icrc_slips.hpp"

namespace uroce::rig {
namespace {

// Packets as a wire would have them, and as one datagram.
struct Batch {
  void add(uint8_t opcode, const Buffer& payload) {
    Buffer& frame =
        frames.emplace_back(make_frame(path,
                                       {.opcode = opcode,
                                        .dest_qpn = Qpn{0x11},
                                        .psn = Psn(static_cast<uint32_t>(frames.size())),
                                        .length = static_cast<uint32_t>(payload.size())},
                                       payload));
    const MutableBytes ip = MutableBytes(frame).subspan(ip_offset());
    if (is_ipv4()) store_be16(&ip[4], static_cast<uint16_t>(id + id_step * (frames.size() - 1)));
    wire::set_lengths(ip.data(), is_ipv4(), ip.size());
    wire::seal(ip);
  }

  Buffer merged() const {
    Buffer all = frames.front();
    for (const Buffer& frame : std::span(frames).subspan(1))
      all.insert(all.end(), frame.data() + bth_offset(), frame.data() + frame.size());
    wire::set_lengths(&all[ip_offset()], is_ipv4(), all.size() - ip_offset());
    store_be16(&all[bth_offset() - 2], 0x1234);
    return all;
  }

  bool is_ipv4() const { return path.source == ip_of(2); }
  size_t ip_offset() const { return path.vlan == wire::untagged ? 14 : 18; }
  size_t bth_offset() const { return ip_offset() + (is_ipv4() ? 28 : 48); }

  wire::Path path = path_between(2, 1);
  uint16_t id = 0;
  uint16_t id_step = 1;
  std::vector<Buffer> frames{};
};

Batch batch_of(size_t count, uint8_t opcode, const Buffer& payload) {
  Batch batch;
  for (size_t i = 0; i < count; ++i) batch.add(opcode, payload);
  return batch;
}

// Of any opcode and size, on any path, with a last packet that may be shorter.
Batch random_batch(std::mt19937& random, size_t least) {
  namespace code = wire::op;
  const auto below = [&](size_t end) { return random() % end; };
  const auto noise = [&](size_t size) {
    Buffer bytes(size);
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
    return bytes;
  };
  Batch batch{.path = path_between(2, 1, below(2) == 0),
              .id = static_cast<uint16_t>(below(2) == 0 ? 0xfffe : random()),
              .id_step = static_cast<uint16_t>(below(2))};
  if (below(2) == 0) batch.path.vlan = 5;
  const size_t mtu = size_t{256} << below(5);
  const size_t any = below(mtu + 1);
  const std::array<std::pair<uint8_t, size_t>, 9> kinds{{{code::write_first, mtu},
                                                         {code::send_middle, mtu},
                                                         {code::read_first, mtu},
                                                         {code::acknowledge, 0},
                                                         {code::fetch_add, 0},
                                                         {code::write_only, any},
                                                         {code::send_only, any},
                                                         {code::read_only, any},
                                                         {code::ud | code::send_only, any}}};
  const auto [opcode, size] = kinds[below(kinds.size())];
  const size_t most = std::min<size_t>(64, 65'000 / (size + 48));
  const size_t count = least + (below(2) == 0 ? 0 : below(most - least + 1));
  while (batch.frames.size() + 1 < count) batch.add(opcode, noise(size));
  below(2) == 0 ? batch.add(opcode, noise(size))
                : batch.add(code::send_last, noise(below(size + 1)));
  return batch;
}

// Empty if it is not split.
std::vector<Buffer> segments_of(Bytes frame, size_t likely_bytes = 0) {
  const auto ip_offset = wire::offset_if_mergeable(frame);
  const auto datagram =
      ip_offset ? wire::split_datagram(frame, *ip_offset, likely_bytes) : std::nullopt;
  std::vector<Buffer> frames;
  for (size_t i = 0; datagram && i < datagram->count_held_whole(); ++i) {
    Buffer& segment = frames.emplace_back(datagram->frame_bytes(i));
    REQUIRE(datagram->write(i, segment.data()) == segment.size());
  }
  return frames;
}

Buffer full_of_bth_lookalikes(size_t size) {
  Buffer payload(size);
  for (size_t at = 0; at < size; at += 4) store_be32(&payload[at], 0x0400ffff);
  return payload;
}

// Counts the bytes that the search passes over.
size_t bytes_summed = 0;
const wire::CrcWay counting_crc{[](uint32_t crc, Bytes bytes, const wire::CrcMask& mask) {
                                  bytes_summed += bytes.size();
                                  return wire::table_crc().of_short(crc, bytes, mask);
                                },
                                [](uint32_t crc, Bytes bytes, uint8_t* copy) {
                                  bytes_summed += bytes.size();
                                  return wire::table_crc().of_long(crc, bytes, copy);
                                }};

size_t bytes_summed_for(const Buffer& frame) {
  bytes_summed = 0;
  wire::split_datagram(frame, wire::ethernet_bytes, 0, counting_crc);
  return bytes_summed;
}

TEST_CASE("any batch of packets comes back from its datagram, whatever size was thought likely") {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Batch batch = random_batch(random, 2);
    const size_t size = batch.frames[0].size() - batch.bth_offset();
    for (const size_t likely : {size_t{0}, size, 2 * size, size_t{random() % 5000}})
      REQUIRE((segments_of(batch.merged(), likely) == batch.frames));
  }
}

TEST_CASE("a flipped bit in a long datagram stays in its own segment") {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Batch batch = random_batch(random, 2);
    Buffer& victim = batch.frames[random() % 2 == 0 ? 0 : random() % batch.frames.size()];
    const size_t size = victim.size() - batch.bth_offset();
    const size_t at = random() % (random() % 2 == 0 ? std::min<size_t>(size, 28) : size);
    victim[batch.bth_offset() + at] ^= static_cast<uint8_t>(1 << random() % 8);
    const auto segments = segments_of(batch.merged());
    REQUIRE(segments.size() == batch.frames.size());
    for (size_t i = 0; i < segments.size(); ++i) {
      // If it is the only one after the first, nothing shows what its id was.
      const size_t from = &batch.frames[i] == &victim ? batch.bth_offset() : 0;
      REQUIRE(std::ranges::equal(Bytes(segments[i]).subspan(from),
                                 Bytes(batch.frames[i]).subspan(from)));
    }
  }
}

TEST_CASE("a single packet is never split, whether its ICRC is right or wrong") {
  for (unsigned seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Batch batch = random_batch(random, 2);
    batch.frames.resize(1);
    Buffer frame = batch.merged();
    REQUIRE(segments_of(frame, random() % 1000 * 4).empty());
    frame[batch.bth_offset() + random() % (frame.size() - batch.bth_offset())] ^= 0x10;
    REQUIRE(segments_of(frame, random() % 1000 * 4).empty());
  }
}

TEST_CASE("a sound packet whose payload ends in other packets is one packet") {
  Batch batch = batch_of(3, wire::op::send_only, Buffer(64));
  batch.frames.back().back() ^= 1;
  Buffer frame = batch.merged();
  CHECK(segments_of(frame, 80).size() == 3);
  wire::seal(MutableBytes(frame).subspan(batch.ip_offset()));
  CHECK(segments_of(frame, 80).empty());
}

TEST_CASE("a MIDDLE and a LAST that add up to a larger MTU are still two packets") {
  Batch batch = batch_of(1, wire::op::write_middle, Buffer(1024));
  batch.add(wire::op::write_last, Buffer(1008));
  CHECK((segments_of(batch.merged()) == batch.frames));
  batch.frames[0][500] ^= 1;
  CHECK((segments_of(batch.merged()) == batch.frames));
}

TEST_CASE("a payload that looks like BTHs does not hide the boundaries") {
  const Batch batch = batch_of(5, wire::op::send_only, full_of_bth_lookalikes(3000));
  CHECK((segments_of(batch.merged()) == batch.frames));
}

TEST_CASE("segments whose ICRCs are all wrong are found by their headers, if too long for one") {
  Batch batch = batch_of(8, wire::op::write_middle, Buffer(1024, 7));
  for (Buffer& frame : batch.frames) store<uint32_t>(&frame[frame.size() - 4], 0);
  CHECK((segments_of(batch.merged()) == batch.frames));
  batch.frames.resize(3);
  CHECK(segments_of(batch.merged()).empty());
}

TEST_CASE("a datagram with a fault in its IP or UDP header is left for the parser") {
  const Batch batch = batch_of(4, wire::op::acknowledge, {});
  // The EtherType, the IP length, a fragment's offset, the IP checksum, the port, the UDP length.
  const size_t at = GENERATE(13, 17, 21, 25, 37, 39);
  Buffer frame = batch.merged();
  REQUIRE(segments_of(frame).size() == 4);
  frame[at] ^= 4;
  CHECK(segments_of(frame).empty());
}

TEST_CASE("a datagram that is cut gives the segments that it holds") {
  const Batch batch = batch_of(4, wire::op::send_only, Buffer(40, 9));
  const Buffer frame = batch.merged();
  for (size_t held = 0; held < frame.size(); ++held) {
    CAPTURE(held);
    const size_t whole = (std::max(held, batch.bth_offset()) - batch.bth_offset()) / 56;
    const Buffer cut(frame.data(), frame.data() + held);
    REQUIRE(std::ranges::equal(segments_of(cut), std::span(batch.frames).first(whole)));
  }
}

TEST_CASE("the search sums no packet that states its size, and a few passes at most of any") {
  CHECK(bytes_summed_for(batch_of(1, wire::op::write_middle, Buffer(4096)).merged()) == 0);
  CHECK(bytes_summed_for(batch_of(1, wire::op::write_only, Buffer(1000)).merged()) == 0);
  CHECK(bytes_summed_for(batch_of(1, wire::op::send_only, Buffer(1000)).frames[0]) == 0);
  const size_t usual =
      bytes_summed_for(batch_of(60, wire::op::write_middle, Buffer(1024)).merged());
  CHECK(usual > 1024);
  CHECK(usual < 3 * 1024);

  Buffer hostile = batch_of(15, wire::op::send_middle, Buffer(4096)).merged();
  std::ranges::copy(full_of_bth_lookalikes(hostile.size() - 46), &hostile[46]);
  CHECK(bytes_summed_for(hostile) < 5 * hostile.size());
}

}  // namespace
}  // namespace uroce::rig
