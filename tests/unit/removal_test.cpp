// A verbs context whose device is removed, and the event for a CQ that is armed late.
#include "tests/unit/catch.hpp"
#include "tests/unit/verbs_device.hpp"

namespace uroce::test {
namespace {

// A UD QP in RTS, whose CQ has a channel. Each handle is 0.
struct OpenDevice {
  static constexpr uint64_t cq_name = 0xc9;
  static constexpr ib_uverbs_create_qp new_qp{
      .max_send_wr = 1, .max_recv_wr = 1, .qp_type = static_cast<uint8_t>(QpType::ud)};

  OpenDevice() {
    async = std::move(device.call(IB_USER_VERBS_CMD_GET_CONTEXT, uint64_t{0}).fds.at(0));
    channel = std::move(device.call(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, uint64_t{0}).fds.at(0));
    for (const Fd* pipe : {&async, &channel}) fcntl(pipe->get(), F_SETFL, O_NONBLOCK);
    const ib_uverbs_create_cq cq{.user_handle = cq_name, .cqe = 8, .comp_channel = channel.get()};
    rig::Buffer request = VerbsDevice::request(IB_USER_VERBS_CMD_CREATE_CQ, bytes_of(cq));
    store(&request[request.size() - sizeof(protocol::Note)],
          device.context.channels.begin()->first);
    REQUIRE(device.write(request).error == 0);
    REQUIRE(device.call(IB_USER_VERBS_CMD_ALLOC_PD, uint64_t{0}).error == 0);
    REQUIRE(device.call(IB_USER_VERBS_CMD_CREATE_QP, new_qp).error == 0);
    REQUIRE(move_to(QpState::init, qp::attr::pkey_index | qp::attr::port | qp::attr::qkey) == 0);
    REQUIRE(move_to(QpState::rtr) == 0);
    REQUIRE(move_to(QpState::rts, qp::attr::sq_psn) == 0);
  }

  static ib_uverbs_modify_qp change_to(QpState state, uint32_t mask = 0) {
    return {.attr_mask = qp::attr::state | mask,
            .qp_state = static_cast<uint8_t>(state),
            .port_num = 1};
  }
  int move_to(QpState state, uint32_t mask = 0) {
    return device.call(IB_USER_VERBS_CMD_MODIFY_QP, change_to(state, mask)).error;
  }
  QpState state(uint32_t handle = 0) { return device.context.arena.page().qps[handle].state; }
  void arm() { device.context.arena.page().cqs[0].armed = CqSlot::Armed::any; }
  RingHeader& ring(RingPlace place) {
    const Mapping& mapped =
        rings.emplace_back(place.bytes, device.context.arena.file().get(), place.offset);
    return *reinterpret_cast<RingHeader*>(mapped.data());
  }
  void post_receive() { ring(device.context.arena.page().qps[0].receive_ring).producer = 1; }
  void remove() {
    device.context.fail_qps(device.nic.engine);
    device.context.disassociate();
  }
  // The removal comes between the command's start and its work on the lcore.
  template <class Body>
  int overtaken(uint32_t command, const Body& body) {
    device.later.emplace_back([this] { remove(); });
    return device.call(command, body).error;
  }

  VerbsDevice device;
  Fd async;
  Fd channel;
  std::deque<Mapping> rings;
};

TEST_CASE_METHOD(OpenDevice,
                 "a removal flushes, is told once, and then ends the waits for events") {
  post_receive();
  arm();
  remove();
  device.context.disassociate();
  CHECK(state() == QpState::error);
  CHECK(ring(device.context.arena.page().cqs[0].ring).producer == 1);
  CHECK(device.nic.incidents.empty());

  ib_uverbs_async_event_desc event{};
  REQUIRE(read(async.get(), &event, sizeof event) == sizeof event);
  CHECK(AsyncEvent{event.event_type} == AsyncEvent::device_fatal);
  CHECK(read(async.get(), &event, sizeof event) == 0);
  uint64_t cq = 0;
  REQUIRE(read(channel.get(), &cq, sizeof cq) == sizeof cq);
  CHECK(cq == cq_name);
  CHECK(read(channel.get(), &cq, sizeof cq) == 0);
}

TEST_CASE_METHOD(OpenDevice, "after a removal a program can only clean up") {
  post_receive();
  arm();
  remove();
  CHECK(move_to(QpState::reset) == EIO);
  CHECK(device.call(IB_USER_VERBS_CMD_CREATE_QP, new_qp).error == EIO);
  CHECK(device.call(IB_USER_VERBS_CMD_QUERY_DEVICE, uint64_t{0}).error == EIO);
  CHECK(device.call(IB_USER_VERBS_CMD_DESTROY_QP, ib_uverbs_destroy_qp{}).error == 0);
  const verbs::Reply reply = device.call(IB_USER_VERBS_CMD_DESTROY_CQ, ib_uverbs_destroy_cq{});
  REQUIRE(reply.error == 0);
  // libibverbs would wait for the program to acknowledge an event that it never read.
  CHECK(load<ib_uverbs_destroy_cq_resp>(reply.bytes.data()).comp_events_reported == 0);
  CHECK(device.call(IB_USER_VERBS_CMD_DEALLOC_PD, uint32_t{0}).error == 0);
  CHECK(device.qpns.empty());
}

TEST_CASE_METHOD(OpenDevice, "a Modify QP that a removal overtakes leaves the QP in error") {
  CHECK(overtaken(IB_USER_VERBS_CMD_MODIFY_QP, change_to(QpState::reset)) == EIO);
  CHECK(state() == QpState::error);
}

TEST_CASE_METHOD(OpenDevice,
                 "a Create QP that a removal overtakes gives a QP that never leaves RESET") {
  CHECK(overtaken(IB_USER_VERBS_CMD_CREATE_QP, new_qp) == 0);
  ib_uverbs_modify_qp change =
      change_to(QpState::init, qp::attr::pkey_index | qp::attr::port | qp::attr::qkey);
  change.qp_handle = 1;
  CHECK(device.call(IB_USER_VERBS_CMD_MODIFY_QP, change).error == EIO);
  CHECK(state(1) == QpState::reset);
}

TEST_CASE_METHOD(OpenDevice, "each event for a late arming is counted, and nothing else") {
  arm();
  for (int call = 0; call < 2; ++call)
    REQUIRE(device.call(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, ib_uverbs_req_notify_cq{}).error == 0);
  std::array<uint64_t, 2> events{};
  CHECK(read(channel.get(), events.data(), sizeof events) == sizeof events[0]);
  REQUIRE(device.nic.incidents.size() == 1);
  CHECK(device.nic.incidents[0].refusal.reason == Reason::late_arming_event);
}

}  // namespace
}  // namespace uroce::test
