// Reaching a process's memory, by each way. The process is this one.
#include "mr/process_memory.hpp"

#include "tests/sim/rig/memory.hpp"
#include "tests/unit/catch.hpp"

namespace uroce::mr {
namespace {

using rig::held_before;

constexpr std::array all_ways{WordCopy::call, WordCopy::file};
const auto page = static_cast<size_t>(getpagesize());
constexpr AtomicOp add_five{.kind = AtomicOp::Kind::fetch_add, .operand = 5};

Fd opened(const char* path) { return {open(path, O_RDWR | O_CLOEXEC), path}; }

uint64_t address_of(const void* place) { return reinterpret_cast<uint64_t>(place); }

size_t copy(Memory& memory, Direction direction, uint64_t& here, void* there, size_t length) {
  const iovec buffer{&here, length};
  const iovec range{there, length};
  return memory.copy(direction, {&buffer, 1}, {&range, 1});
}

TEST_CASE("a lone word is copied exactly by every way, even if the file is of no use") {
  const WordCopy way = GENERATE(from_range(all_ways));
  const bool has_file = GENERATE(true, false);
  ProcessMemory memory(1, has_file ? opened("/proc/self/mem") : Fd(), way);
  memory.reach_through(gettid());

  uint64_t there = 0x1111'1111'1111'1111;
  uint64_t here = 0x2222'2222'2222'2222;
  CHECK(copy(memory, Direction::write, here, &there, 3) == 3);
  CHECK(there == 0x1111'1111'1122'2222);
  CHECK(copy(memory, Direction::read, here, &there, 8) == 8);
  CHECK(here == 0x1111'1111'1122'2222);
  CHECK(held_before(memory, address_of(&there), add_five) == here);
  CHECK(there == here + 5);
}

TEST_CASE("a lone word stops at memory that is gone, by every way") {
  const WordCopy way = GENERATE(from_range(all_ways));
  ProcessMemory memory(1, opened("/proc/self/mem"), way);
  memory.reach_through(gettid());
  const Fd file(memfd_create("one page", MFD_CLOEXEC), "memfd_create");
  REQUIRE(ftruncate(file.get(), static_cast<off_t>(page)) == 0);
  const Mapping pages(2 * page, file.get());
  uint8_t* const gone = pages.data() + page;

  uint64_t here = 0;
  for (const Direction direction : {Direction::read, Direction::write}) {
    CHECK(copy(memory, direction, here, gone - 3, 8) == 3);
    CHECK(copy(memory, direction, here, gone, 8) == 0);
  }
  CHECK_FALSE(held_before(memory, address_of(gone), add_five).has_value());
  CHECK(held_before(memory, address_of(gone - 8), add_five) == 0U);
}

TEST_CASE("a page's protection stops no copy, by any way") {
  const WordCopy way = GENERATE(from_range(all_ways));
  const size_t length = GENERATE(8, 16);
  ProcessMemory memory(1, opened("/proc/self/mem"), way);
  memory.reach_through(gettid());
  const Mapping pages(2 * page);
  uint8_t* const across = pages.data() + page - 4;
  REQUIRE(mprotect(pages.data() + page, page, PROT_NONE) == 0);

  std::array<uint64_t, 2> written{0x1122'3344'5566'7788, 99};
  std::array<uint64_t, 2> read{};
  CHECK(copy(memory, Direction::write, written[0], across, length) == length);
  CHECK(copy(memory, Direction::read, read[0], across, length) == length);
  CHECK(std::memcmp(&read, &written, length) == 0);
}

TEST_CASE(
    "only a lone word goes through the file, and is written there only if it is stored once") {
  const WordCopy way = GENERATE(from_range(all_ways));
  // This stands in for the memory file, so that its bytes show which way a copy took.
  const Fd file(memfd_create("not the memory", MFD_CLOEXEC), "memfd_create");
  ProcessMemory memory(1, file.duplicate(), way);
  memory.reach_through(gettid());
  std::array<uint64_t, 2> there{1, 1};
  const auto offset = static_cast<off_t>(address_of(&there));
  const std::array<uint64_t, 2> in_file{2, 2};
  REQUIRE(pwrite(file.get(), &in_file, sizeof in_file, offset) == sizeof in_file);

  std::array<uint64_t, 2> here{};
  CHECK(copy(memory, Direction::read, here[0], &there, 9) == 9);
  CHECK(here[0] == 1);
  CHECK(copy(memory, Direction::read, here[0], &there, 8) == 8);
  CHECK(here[0] == (way == WordCopy::call ? 1 : 2));
  here[0] = 3;
  CHECK(copy(memory, Direction::write, here[0], &there, 8) == 8);
  CHECK(there[0] == (way == WordCopy::file && file_stores_once() ? 1 : 3));
}

}  // namespace
}  // namespace uroce::mr
