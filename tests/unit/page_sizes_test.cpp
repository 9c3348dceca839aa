// What depends on the size of a page, at each size that arm64's kernels have.
#include "dpdk/packet_block.hpp"
#include "tests/unit/catch.hpp"
#include "verbs/uverbs/arena.hpp"

namespace uroce {
namespace {

constexpr std::array<size_t, 3> page_sizes{4U << 10, 16U << 10, 64U << 10};

TEST_CASE("a packet socket's rings are whole blocks of whole pages, within the locked memory") {
  const size_t page_bytes = GENERATE(from_range(page_sizes));
  const auto block = dpdk::PacketBlock::for_pages_of(page_bytes);
  CHECK(block.bytes() == 17 * page_bytes);
  CHECK(block.frames_in_each_ring(SIZE_MAX) == 768);
  CHECK(block.frames_in_each_ring(8U << 20) == 768);
  CHECK(block.frames_in_each_ring(64U << 10) == 0);

  constexpr size_t room = 3U << 20;
  const size_t frames = block.frames_in_each_ring(room);
  CHECK(frames % block.frames == 0);
  CHECK(2 * frames * limits::frame_bytes <= room);
  CHECK(2 * (frames + block.frames) * limits::frame_bytes > room);
}

TEST_CASE("each ring of a context has whole pages to itself, as the file grows") {
  const size_t page_bytes = GENERATE(from_range(page_sizes));
  if (page_bytes < static_cast<size_t>(getpagesize())) return;  // This kernel cannot map them.
  verbs::Arena arena(page_bytes);
  std::vector<verbs::Arena::Block> blocks;
  uint64_t end = sizeof(ContextPage);
  for (uint32_t entries = 1; entries < 100'000; entries *= 3) {
    const auto shape = qp::RingShape::holding(entries, sizeof(Completion));
    const RingPlace place = blocks.emplace_back(arena, shape).place();
    CHECK(place.offset % page_bytes == 0);
    CHECK(place.bytes % page_bytes == 0);
    CHECK(place.offset >= end);
    CHECK(place.bytes >= shape.bytes());
    const Mapping as_the_provider_does(place.bytes, arena.file().get(), place.offset);
    CHECK(reinterpret_cast<RingHeader*>(as_the_provider_does.data())->index_mask ==
          shape.capacity());
    end = place.offset + place.bytes;
  }
}

}  // namespace
}  // namespace uroce
