// The objects under the transport: keys, windows, staged copies, queues and attribute rules.
#include <sys/mman.h>
#include <unistd.h>

#include "mr/local_memory.hpp"
#include "tests/unit/bench.hpp"

namespace uroce::rig {
namespace {

using Lengths = std::vector<size_t>;
using Type = mr::MemoryWindow::Type;

std::string id_of(const Objection& verdict) {
  return verdict ? describe(verdict->reason).id : "ok";
}

struct Keys {
  std::string reach(Rkey key, uint64_t address, uint64_t length = 8,
                    Access right = rights::remote_write) {
    return id_of(host.keys.check_remote(key, by, address, length, right, place));
  }
  SendRequest::Bind bind_of(const mr::MemoryWindow& window) const {
    return {base + 64, 32, region.key, window.key, Rkey{0x5a}, rights::remote_write};
  }

  Host host{1, 0};
  mr::Region& region = host.add_region(base, 4096);
  mr::Accessor by{default_pd, Qpn{5}};
  mr::Place place;
};

TEST_CASE_METHOD(Keys, "a region with an iova is reached under that name alone") {
  region.iova = 0x500;
  CHECK(reach(region.key, 0x510) == "ok");
  CHECK(place.address == base + 0x10);
  CHECK(reach(region.key, base) == "out_of_bounds");
}

TEST_CASE_METHOD(Keys, "a bound window has its own key, bounds and rights, and is no lkey") {
  const mr::MemoryWindow& window = host.add_window(GENERATE(Type::one, Type::two));
  const Rkey old_key = window.key;
  CHECK(reach(old_key, base + 64) == "rkey_invalidated");
  REQUIRE(!host.keys.bind(bind_of(window), by));
  CHECK(raw(window.key) == (raw(old_key) | 0x5a));
  CHECK(reach(window.key, base + 64, 32) == "ok");
  CHECK(place.address == base + 64);
  CHECK(reach(old_key, base + 64) == "rkey_unknown");
  CHECK(reach(window.key, base + 64, 33) == "out_of_bounds");
  CHECK(reach(window.key, base + 64, 8, rights::remote_read) == "mr_access_denied");
  CHECK(id_of(host.keys.check_local({base + 64, 8, window.key}, 0, 8, default_pd, 0, place)) ==
        "lkey_invalid");
  by.qpn = Qpn{6};
  CHECK(reach(window.key, base + 64) == (window.type == Type::one ? "ok" : "pd_mismatch"));
}

TEST_CASE_METHOD(Keys, "a type 1 window is bound again at will, and unbound by a length of 0") {
  const mr::MemoryWindow& window = host.add_window(Type::one);
  SendRequest::Bind bind = bind_of(window);
  for (int i = 0; i < 2; ++i) REQUIRE(!host.keys.bind(bind, by));
  CHECK(region.windows == 1);
  CHECK(id_of(host.keys.invalidate(window.key, by)) == "invalidate_refused");
  bind.length = 0;
  REQUIRE(!host.keys.bind(bind, by));
  CHECK(region.windows == 0);
}

TEST_CASE_METHOD(Keys, "a type 2 window may be zero-based, and holds its region until it ends") {
  mr::MemoryWindow& window = host.add_window(Type::two);
  SendRequest::Bind bind = bind_of(window);
  bind.access |= rights::zero_based;
  REQUIRE(!host.keys.bind(bind, by));
  CHECK(reach(window.key, 8) == "ok");
  CHECK(place.address == base + 72);
  CHECK(id_of(host.keys.bind(bind, by)) == "bind_refused");
  CHECK(id_of(host.keys.invalidate(window.key, {Pd{9}, by.qpn})) == "invalidate_refused");
  host.keys.release(Qpn{6});
  CHECK(region.windows == 1);
  SECTION("by an invalidate") { CHECK(!host.keys.invalidate(window.key, by)); }
  SECTION("with its QP") { host.keys.release(by.qpn); }
  SECTION("by being destroyed") { host.keys.remove(window); }
  CHECK(region.windows == 0);
  CHECK(reach(window.key, 8) != "ok");
}

TEST_CASE_METHOD(Keys, "a QP that goes away unbinds its own type 2 windows, and no others") {
  const mr::Accessor other{by.pd, Qpn{raw(by.qpn) + 1}};
  for (const mr::Accessor& binder : {by, other, by})
    REQUIRE(!host.keys.bind(bind_of(host.add_window(Type::two)), binder));
  REQUIRE(!host.keys.bind(bind_of(host.add_window(Type::one)), by));
  const mr::MemoryWindow& moved = host.add_window(Type::two);
  REQUIRE(!host.keys.bind(bind_of(moved), by));
  REQUIRE(!host.keys.invalidate(moved.key, by));
  REQUIRE(!host.keys.bind(bind_of(moved), other));
  host.keys.release(by.qpn);
  CHECK(region.windows == 3);
  host.keys.release(other.qpn);
  CHECK(region.windows == 1);
}

TEST_CASE_METHOD(Keys, "a bind that breaks a rule changes nothing") {
  mr::MemoryWindow& window = host.add_window(Type::one);
  const Rkey key = window.key;
  SendRequest::Bind bind = bind_of(window);
  SECTION("no such window") { bind.window = Rkey{1}; }
  SECTION("no such region") { bind.region = Rkey{1}; }
  SECTION("a window of another PD") { window.pd = Pd{9}; }
  SECTION("a region of another PD") { region.pd = Pd{9}; }
  SECTION("no right to bind") { region.access &= ~rights::bind; }
  SECTION("no local write access") { region.access &= ~rights::local_write; }
  SECTION("beyond the region") { bind.length = 4096; }
  SECTION("a zero-based type 1") { bind.access |= rights::zero_based; }
  SECTION("an empty type 2") { window.type = Type::two, bind.length = 0; }
  CHECK(id_of(host.keys.bind(bind, by)) == "bind_refused");
  CHECK(window.key == key);
  CHECK(region.windows == 0);
}

struct Copies {
  Copies() { memory.calls = &calls; }
  void write(uint64_t address, bool ends_message = false, size_t stream = 0) {
    batch.write({&memory, base + address}, data, ends_message, streams.at(stream), {++position});
  }
  void read(uint64_t address, Buffer& into) {
    batch.read({&memory, base + address}, into, streams[0], {++position});
  }

  FakeMemory memory{base + 4 * FakeMemory::page};
  std::vector<FakeMemory::Call> calls;
  mr::CopyBatch batch{mr::CopyBatch::Stores::in_order};
  std::array<mr::CopyStream, 2> streams;
  uint32_t position = 0;
  const Buffer data = pattern(16);
};

TEST_CASE_METHOD(Copies, "writes wait for one call, and merge only where they touch") {
  for (const uint64_t address : {0, 16, 33}) write(address, address == 16);
  CHECK(calls.empty());
  batch.flush();
  REQUIRE(calls.size() == 1);
  CHECK(calls[0].ranges == Lengths{32, 16});
  CHECK(calls[0].buffers == Lengths{16, 8, 8, 16});  // A message's last word goes on its own.
  CHECK(memory.get(base + 16, 16) == data);
}

TEST_CASE_METHOD(Copies, "where stores may pass each other, a last word starts a range") {
  batch = mr::CopyBatch(mr::CopyBatch::Stores::in_any_order);
  for (const uint64_t address : {0, 16, 32}) write(address, address == 16);
  const Bytes flag = Bytes(data).first(4);
  batch.write({&memory, base + 48}, flag, true, streams[0], {});
  batch.flush();
  REQUIRE(calls.size() == 1);
  CHECK(calls[0].ranges == Lengths{24, 24, 4});
  CHECK(calls[0].buffers == Lengths{16, 8, 8, 16, 4});
  for (const uint64_t address : {0, 16, 32}) CHECK(memory.get(base + address, 16) == data);
  CHECK(memory.get(base + 48, 4) == Buffer(flag.begin(), flag.end()));
}

TEST_CASE_METHOD(Copies, "reads merge across a small gap, and see the writes before them") {
  std::vector<Buffer> into(3, Buffer(16));
  for (const uint64_t address : {0, 100, 2000}) write(address);
  read(0, into[0]);
  read(100, into[1]);
  read(2000, into[2]);
  batch.flush();
  REQUIRE(calls.size() == 2);
  CHECK(calls[1].ranges == Lengths{116, 16});
  CHECK(into == std::vector(3, data));
}

TEST_CASE_METHOD(Copies, "a long batch stays within what one system call takes") {
  using enum mr::CopyBatch::Stores;
  batch = mr::CopyBatch(GENERATE(in_order, in_any_order));
  Buffer into(4);
  for (uint64_t i = 0; i < 2000; ++i) read(8 * i, into);
  for (uint64_t i = 0; i < 2000; ++i) write(0, true);
  batch.flush();
  for (const auto& call : calls)
    CHECK(std::max(call.buffers.size(), call.ranges.size()) <= IOV_MAX);
  CHECK(!streams[0].failed);
}

TEST_CASE_METHOD(Copies, "a failed copy ends its own stream, and no other") {
  memory.unmap(base + 4096);
  write(0);
  write(4090);
  write(32);
  write(64, false, 1);
  batch.flush();
  write(96);
  batch.flush();
  CHECK(streams[0].failed.value_or(mr::CopyTag{}).position == 2);
  CHECK(!streams[1].failed);
  for (const uint64_t address : {0, 32, 64, 96}) {
    CHECK(memory.get(base + address, 16) == (address % 64 == 0 ? data : Buffer(16)));
  }
}

TEST_CASE_METHOD(Copies, "plain memory is written at once, after what was staged") {
  mr::PlainMemory plain;
  Buffer there(16);
  const mr::Place place{&plain, reinterpret_cast<uint64_t>(there.data())};
  write(0);
  batch.write(place, data, true, streams[0], {});
  CHECK(calls.size() == 1);
  CHECK(there == data);
  CHECK(held_before(plain, place.address, {mr::AtomicOp::Kind::store, 7}) ==
        load<uint64_t>(data.data()));
  CHECK(held_before(plain, place.address, {mr::AtomicOp::Kind::compare_swap, 9, 8}) == 7U);
  CHECK(held_before(plain, place.address, {mr::AtomicOp::Kind::compare_swap, 9, 7}) == 7U);
  CHECK(held_before(plain, place.address, {mr::AtomicOp::Kind::fetch_add, 1}) == 9U);
  CHECK(load<uint64_t>(there.data()) == 10);
}

TEST_CASE_METHOD(Copies, "a file that shrinks under its mapping fails copies and atomics") {
  const int file = memfd_create("region", MFD_CLOEXEC);
  REQUIRE(ftruncate(file, 4096) == 0);
  void* mapping = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  REQUIRE(mapping != MAP_FAILED);
  mr::FileMemory mapped;
  const mr::Place place{&mapped, reinterpret_cast<uint64_t>(mapping)};
  for (const bool shrunk : {false, true}) {
    batch.write(place, data, true, streams[0], {});
    batch.flush();
    CHECK(streams[0].failed.has_value() == shrunk);
    CHECK(held_before(mapped, place.address, {mr::AtomicOp::Kind::fetch_add, 1}).has_value() ==
          !shrunk);
    CHECK(ftruncate(file, 0) == 0);
  }
  munmap(mapping, 4096);
  close(file);
}

TEST_CASE("a CQ announces a batch once, as urgent if it has a solicited or failed entry") {
  Cq cq(7);
  const auto post = [&](WcStatus status, bool solicited) {
    REQUIRE(cq.queue.post({.status = status}, solicited));
    REQUIRE(cq.queue.post({}, false));
    cq.queue.announce();
    cq.queue.announce();
  };
  post(WcStatus::success, true);
  post(WcStatus::success, false);
  post(WcStatus::flushed, false);
  CHECK(cq.announcements == std::vector{true, false, true});
}

TEST_CASE("a CQ's overflow is final, is reported once, and keeps what was there") {
  Cq cq(3);
  for (uint64_t id = 0; id < 5; ++id) CHECK(cq.queue.post({id}, false) == (id < 3));
  CHECK(cq.poll().at(2).wr_id == 2);
  CHECK(!cq.queue.post({}, false));
  CHECK(cq.events == Events{AsyncEvent::cq_error});
}

TEST_CASE("a resized CQ keeps its unread entries in order, even across the ring's end") {
  Cq cq(3);
  for (uint64_t id = 0; id < 6; ++id) {
    if (id == 3) cq.poll();
    REQUIRE(cq.queue.post({id}, false));
  }
  ClientRing larger(qp::CompletionQueue::shape_for(7));
  CHECK(!cq.queue.resize(larger.device_end(), 2));
  REQUIRE(cq.queue.resize(larger.device_end(), 7));
  REQUIRE(cq.queue.post({6}, false));
  REQUIRE(larger.used() == 4);
  for (uint64_t id = 3; id < 7; ++id) CHECK(load<Completion>(larger.pop().data()).wr_id == id);
}

TEST_CASE("an SRQ raises one event when it falls below its limit") {
  Rq srq(7);
  for (uint64_t id = 0; id < 4; ++id) srq.post(id, {});
  srq.queue.set_limit(3);
  qp::Receive receive;
  for (const size_t events : {0, 1, 1, 1}) {
    REQUIRE(srq.queue.take(receive));
    CHECK(srq.events == Events(events, AsyncEvent::srq_limit_reached));
  }
  CHECK(srq.queue.limit() == 0);
  CHECK(!srq.queue.take(receive));
}

TEST_CASE("a resized SRQ keeps its receives, and cannot shrink below them") {
  Rq srq(3);
  for (uint64_t id = 0; id < 3; ++id) srq.post(id, {{id + 50, 8}});
  ClientRing smaller(qp::ReceiveQueue::shape_for(1, max_sges));
  ClientRing larger(qp::ReceiveQueue::shape_for(15, max_sges));
  CHECK(!srq.queue.resize(smaller.device_end()));
  REQUIRE(srq.queue.resize(larger.device_end()));
  qp::Receive receive;
  for (uint64_t id = 0; id < 3; ++id) {
    REQUIRE(srq.queue.take(receive));
    CHECK(receive.wr_id == id);
    CHECK(receive.sges()[0].address == id + 50);
  }
  CHECK(larger.used() == 0);
}

TEST_CASE("a QP takes only the steps of the state machine") {
  using enum QpState;
  const std::set<std::pair<QpState, QpState>> steps{{reset, init}, {init, init}, {init, rtr},
                                                    {rtr, rts},    {rts, rts},   {rts, sqd},
                                                    {sqd, sqd},    {sqd, rts},   {sqe, rts}};
  for (const QpState from : {reset, init, rtr, rts, sqd, sqe, error}) {
    for (const QpState to : {reset, init, rtr, rts, sqd, sqe, error}) {
      INFO(name(from) << " to " << name(to));
      const bool allowed =
          to == reset || (to == error && from != reset) || steps.contains({from, to});
      const Objection verdict = qp::check_transition(QpType::uc, from, to, qp::attr::state);
      CHECK((id_of(verdict) != "qp_transition_invalid") == allowed);
    }
  }
}

TEST_CASE("a missing or foreign attribute is named, and the QP stays as it was") {
  using namespace qp::attr;
  Host host(1, 0);
  const auto refusal_of = [&](QpType type, uint32_t mask) {
    Qp& qp = host.add_qp({.type = type});
    const Objection verdict =
        host.engine.modify(qp.endpoint, {state | mask, QpState::init, default_attributes});
    CHECK(qp.state() == QpState::reset);
    CHECK(qp.endpoint.qp.attributes.access == 0);
    return id_of(verdict) + " " + verdict.value_or(Refusal{}).field;
  };
  const uint32_t common = pkey_index | port;
  CHECK(refusal_of(QpType::rc, port | access) == "qp_attribute_missing IBV_QP_PKEY_INDEX");
  CHECK(refusal_of(QpType::uc, common) == "qp_attribute_missing IBV_QP_ACCESS_FLAGS");
  CHECK(refusal_of(QpType::ud, common) == "qp_attribute_missing IBV_QP_QKEY");
  CHECK(refusal_of(QpType::rc, common | access | qkey) == "qp_attribute_unexpected IBV_QP_QKEY");
  CHECK(refusal_of(QpType::ud, common | access | qkey) ==
        "qp_attribute_unexpected IBV_QP_ACCESS_FLAGS");
}

TEST_CASE("an attribute above its limit is refused, if the mask names it") {
  using qp::Attributes;
  const auto [bit, field, limit] = GENERATE(table<uint32_t, uint8_t Attributes::*, unsigned>({
      {qp::attr::timeout, &Attributes::timeout, 31},
      {qp::attr::retry_count, &Attributes::retry_count, 7},
      {qp::attr::rnr_retry, &Attributes::rnr_retry, 7},
      {qp::attr::min_rnr_timer, &Attributes::min_rnr_timer, 31},
      {qp::attr::max_rd_atomic, &Attributes::max_rd_atomic, limits::rd_atomic},
      {qp::attr::max_dest_rd_atomic, &Attributes::max_dest_rd_atomic, limits::rd_atomic},
  }));
  Attributes attributes;
  attributes.*field = static_cast<uint8_t>(limit);
  CHECK(!qp::check_values(attributes, bit));
  ++(attributes.*field);
  CHECK(id_of(qp::check_values(attributes, bit)) == "verb_above_limit");
  CHECK(!qp::check_values(attributes, ~bit));
}

TEST_CASE("RNR timer codes stand for the waits of the InfiniBand table") {
  for (const auto& [code, wait] : std::vector<std::pair<uint8_t, Duration>>{{0, 655360us},
                                                                            {1, 10us},
                                                                            {2, 20us},
                                                                            {3, 30us},
                                                                            {5, 60us},
                                                                            {12, 640us},
                                                                            {31, 491520us}}) {
    CHECK(qp::rnr_delay(code) == wait);
  }
}

}  // namespace
}  // namespace uroce::rig
