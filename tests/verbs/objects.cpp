#include "tests/verbs/objects.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace check {
namespace {

// Linux takes the first gap that fits, so it fills one of these margins before what lies between.
void* address_apart(size_t size) {
  constexpr size_t margin = 64 << 20;
  const size_t whole = margin + size + margin;
  void* start = mmap(nullptr, whole, PROT_NONE, map_private, -1, 0);
  expect(start != MAP_FAILED, "cannot find room for a mapping");
  must(munmap(start, whole), "munmap");
  return static_cast<uint8_t*>(start) + margin;
}

}  // namespace

int dealloc_window(ibv_mw* window) { return ibv_dealloc_mw(window); }

Pages::Pages(size_t size, Backing backing, Place place) {
  void* data = place == apart ? address_apart(size) : nullptr;
  if (backing == file) {
    FILE* made = std::tmpfile();
    // A container with a read-only root has no other folder to write in.
    if (made == nullptr) made = fdopen(open("/dev/shm", O_TMPFILE | O_RDWR, 0600), "w+");
    const Owned<FILE, std::fclose> stream(made, "tmpfile");
    must(ftruncate(fileno(stream), static_cast<off_t>(size)), "ftruncate");
    data = mmap(data, size, read_write, MAP_SHARED, fileno(stream), 0);
  } else {
    data = mmap(data, size, read_write, map_private, -1, 0);
  }
  expect(data != MAP_FAILED, "cannot map memory");
  bytes = {static_cast<uint8_t*>(data), size};
}

Pages::~Pages() { munmap(bytes.data(), bytes.size()); }

Region::Region(ibv_pd* pd, size_t size, int access)
    : heap_(size, guard_byte),
      bytes(heap_),
      mr(ibv_reg_mr(pd, bytes.data(), size, access), "ibv_reg_mr") {}

Region::Region(ibv_pd* pd, Bytes memory, int access) : bytes(memory) {
  clear();
  mr = Mr(ibv_reg_mr(pd, bytes.data(), bytes.size(), access), "ibv_reg_mr");
}

uint64_t Region::address(size_t offset) const {
  return reinterpret_cast<uintptr_t>(bytes.data()) + offset;
}

ibv_sge Region::sge(size_t offset, size_t length) const {
  return {address(offset), static_cast<uint32_t>(length), mr->lkey};
}

uint64_t Region::word(size_t offset) const {
  uint64_t value = 0;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

void Region::set_word(size_t offset, uint64_t value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

void Region::clear() { std::memset(bytes.data(), guard_byte, bytes.size()); }

void Region::fill(uint64_t seed) {
  uint8_t* const data = bytes.data();
  const size_t size = bytes.size();
  for (size_t at = 0; at < size; at += sizeof seed) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = seed ^ (seed >> 32);
    std::memcpy(data + at, &mixed, std::min(sizeof mixed, size - at));
  }
}

void Region::expect_only(size_t offset, Bytes content) const {
  const auto expect_guard = [&](size_t from, size_t to) {
    for (size_t at = from; at < to; ++at) {
      if (bytes[at] != guard_byte) fail("guard byte " + std::to_string(at) + " was overwritten");
    }
  };
  expect_bytes(part(offset, content.size()), content);
  expect_guard(0, offset);
  expect_guard(offset + content.size(), bytes.size());
}

void expect_bytes(Bytes actual, Bytes expected) {
  expect_eq(actual.size(), expected.size(), "the length");
  if (std::equal(actual.begin(), actual.end(), expected.begin())) return;
  const auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  expect_eq(*got, *wanted, ("byte " + std::to_string(got - actual.begin())).c_str());
}

Context open_first_device() {
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(nullptr),
                                                                  ibv_free_device_list);
  expect(list && *list != nullptr, "there is no RDMA device");
  return {ibv_open_device(*list), "ibv_open_device"};
}

Cq make_cq(ibv_context* context, int depth, ibv_comp_channel* channel) {
  return {ibv_create_cq(context, depth, nullptr, channel, 0), "ibv_create_cq"};
}

ibv_send_wr request(ibv_wr_opcode opcode, const ibv_sge& sge, uint64_t id) {
  ibv_send_wr wr{};
  wr.wr_id = id;
  wr.opcode = opcode;
  wr.send_flags = IBV_SEND_SIGNALED;
  wr.sg_list = const_cast<ibv_sge*>(&sge);
  wr.num_sge = sge.length == 0 ? 0 : 1;
  return wr;
}

ibv_send_wr aimed(ibv_send_wr wr, uint64_t address, uint32_t rkey) {
  if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    wr.wr.atomic.remote_addr = address;
    wr.wr.atomic.rkey = rkey;
  } else {
    wr.wr.rdma = {address, rkey};
  }
  return wr;
}

ibv_send_wr aimed(const ibv_send_wr& wr, const Region& target, size_t offset) {
  return aimed(wr, target.address(offset), target.mr->rkey);
}

int try_post(ibv_qp* qp, ibv_send_wr wr) {
  ibv_send_wr* bad = nullptr;
  return ibv_post_send(qp, &wr, &bad);
}

void post(ibv_qp* qp, const ibv_send_wr& wr) { must(try_post(qp, wr), "ibv_post_send"); }

void post_receive(ibv_qp* qp, std::span<ibv_sge> sges, uint64_t id) {
  ibv_recv_wr wr{id, nullptr, sges.data(), static_cast<int>(sges.size())};
  ibv_recv_wr* bad = nullptr;
  must(ibv_post_recv(qp, &wr, &bad), "ibv_post_recv");
}

void post_receive(ibv_qp* qp, ibv_sge sge, uint64_t id) {
  post_receive(qp, std::span(&sge, sge.length == 0 ? 0 : 1), id);
}

ibv_wc next_completion(ibv_cq* cq, double seconds) {
  ibv_wc wc{};
  int count = 0;
  wait_until([&] { return (count = ibv_poll_cq(cq, 1, &wc)) != 0; }, seconds);
  expect(count == 1, "no completion came");
  return wc;
}

ibv_wc expect_completion(ibv_cq* cq, uint64_t id, ibv_wc_status status, double seconds) {
  const ibv_wc wc = next_completion(cq, seconds);
  if (wc.status != status) {
    fail("work request " + std::to_string(wc.wr_id) + " ended with '" +
         ibv_wc_status_str(wc.status) + "', expected '" + ibv_wc_status_str(status) + "'");
  }
  expect_eq(wc.wr_id, id, "wr_id");
  return wc;
}

void expect_no_completion(ibv_cq* cq) {
  ibv_wc wc{};
  if (!wait_until([&] { return ibv_poll_cq(cq, 1, &wc) != 0; }, quiet)) return;
  fail("a stray completion, wr_id " + std::to_string(wc.wr_id) + ": " +
       ibv_wc_status_str(wc.status));
}

ibv_qp_attr query(ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  const int mask = IBV_QP_STATE | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC;
  must(ibv_query_qp(qp, &attr, mask, &init), "ibv_query_qp");
  return attr;
}

void move_to(ibv_qp* qp, ibv_qp_state state) {
  ibv_qp_attr attr{.qp_state = state};
  must(ibv_modify_qp(qp, &attr, IBV_QP_STATE), "ibv_modify_qp");
}

// A completion may be seen just before the change of state that goes with it.
void expect_state(ibv_qp* qp, ibv_qp_state state) {
  wait_until([&] { return query(qp).qp_state == state; }, 2);
  expect_eq(query(qp).qp_state, state, "the QP's state");
}

}  // namespace check
