// Each limit of one verbs context or rdma_cm process: reached, told, and lifted by freeing.
#include "tests/unit/cm_rdma_support.hpp"
#include "tests/unit/verbs_device.hpp"

namespace uroce::test {
namespace {

constexpr ib_uverbs_create_cq small_cq{.cqe = 1, .comp_channel = -1};
constexpr ib_uverbs_create_qp ud_qp{.qp_type = static_cast<uint8_t>(QpType::ud)};

struct Limited {
  Limited() {
    device.call(IB_USER_VERBS_CMD_ALLOC_PD, uint64_t{0});
    device.call(IB_USER_VERBS_CMD_CREATE_CQ, small_cq);
  }

  // Calls `make` with 0, 1, 2... until it is refused, and returns how often it was not.
  template <class Make>
  uint32_t fill(uint64_t limit, Make make) {
    uint32_t made = 0;
    int error = 0;
    while (made <= limit && (error = make(made)) == 0) ++made;
    CHECK(error == ENOMEM);
    REQUIRE(device.nic.incidents.size() == 1);
    CHECK(device.nic.incidents[0].refusal.reason == Reason::quota_reached);
    CHECK(device.nic.incidents[0].refusal.expected == limit);
    return made;
  }

  // `destroy_body` names handle 1.
  template <class Body, class Destroy>
  uint32_t fill_and_resume(uint64_t limit, uint32_t create, const Body& body, uint32_t destroy,
                           const Destroy& destroy_body) {
    const rig::Buffer request = VerbsDevice::request(create, bytes_of(body));
    const uint32_t made = fill(limit, [&](uint32_t) { return device.write(request).error; });
    REQUIRE(device.call(destroy, destroy_body).error == 0);
    CHECK(device.write(request).error == 0);
    CHECK(device.write(request).error == ENOMEM);
    return made;
  }

  int multicast(uint32_t command, uint32_t group, uint32_t qp) {
    ib_uverbs_attach_mcast body{{0xff}, qp};
    store(&body.gid[12], group);
    return device.call(command, body).error;
  }

  VerbsDevice device;
};

TEST_CASE_METHOD(Limited, "a context at its limit of one kind is refused until it frees one") {
  constexpr uint32_t handle = 1;
  constexpr std::array<uint32_t, 4> after_response{0, 0, handle};
  using limits::keys, limits::objects;
  SECTION("protection domains") {
    CHECK(fill_and_resume(objects, IB_USER_VERBS_CMD_ALLOC_PD, uint64_t{0},
                          IB_USER_VERBS_CMD_DEALLOC_PD, handle) == objects - 1);
  }
  SECTION("CQs") {
    CHECK(fill_and_resume(objects, IB_USER_VERBS_CMD_CREATE_CQ, small_cq,
                          IB_USER_VERBS_CMD_DESTROY_CQ, after_response) == objects - 1);
  }
  SECTION("SRQs") {
    CHECK(fill_and_resume(objects, IB_USER_VERBS_CMD_CREATE_SRQ, ib_uverbs_create_srq{.max_wr = 1},
                          IB_USER_VERBS_CMD_DESTROY_SRQ, after_response) == objects);
  }
  SECTION("QPs") {
    CHECK(fill_and_resume(objects, IB_USER_VERBS_CMD_CREATE_QP, ud_qp, IB_USER_VERBS_CMD_DESTROY_QP,
                          after_response) == objects);
  }
  SECTION("address handles") {
    ib_uverbs_create_ah body{.attr = {.is_global = 1, .port_num = 1}};
    std::ranges::copy(bytes_of(rig::ip_of(1)), body.attr.grh.dgid);
    CHECK(fill_and_resume(objects, IB_USER_VERBS_CMD_CREATE_AH, body, IB_USER_VERBS_CMD_DESTROY_AH,
                          handle) == objects);
  }
  SECTION("regions") {
    CHECK(fill_and_resume(keys, IB_USER_VERBS_CMD_REG_MR, ib_uverbs_reg_mr{.length = 8},
                          IB_USER_VERBS_CMD_DEREG_MR, handle) == keys);
  }
  SECTION("windows") {
    CHECK(fill_and_resume(keys, IB_USER_VERBS_CMD_ALLOC_MW, ib_uverbs_alloc_mw{.mw_type = 1},
                          IB_USER_VERBS_CMD_DEALLOC_MW, handle) == keys);
  }
  SECTION("bytes of queues") {
    const ib_uverbs_create_cq largest{.cqe = limits::cq_depth, .comp_channel = -1};
    CHECK(fill_and_resume(limits::ring_bytes, IB_USER_VERBS_CMD_CREATE_CQ, largest,
                          IB_USER_VERBS_CMD_DESTROY_CQ, after_response) > 1);
  }
}

TEST_CASE_METHOD(Limited, "multicast attachments are refused at a limit until one is detached") {
  constexpr uint32_t attach = IB_USER_VERBS_CMD_ATTACH_MCAST;
  for (uint32_t i = 0; i <= limits::qps_per_group; ++i)
    device.call(IB_USER_VERBS_CMD_CREATE_QP, ud_qp);
  const bool one_group = GENERATE(false, true);
  const uint32_t limit = one_group ? limits::qps_per_group : limits::multicast_groups;
  const auto join = [&](uint32_t n) {
    return one_group ? multicast(attach, 0, n) : multicast(attach, n, 0);
  };
  CHECK(fill(limit, join) == limit);
  REQUIRE(multicast(IB_USER_VERBS_CMD_DETACH_MCAST, 0, 0) == 0);
  CHECK(join(limit) == 0);
}

TEST_CASE("an event pipe that nobody reads drops events, and takes more once it is read") {
  Fd reader;
  verbs::LostEvents lost = 0;
  const verbs::EventPipe pipe(reader, lost);
  const ib_uverbs_async_event_desc event{};
  size_t posted = 0;
  while (posted <= 65536 && pipe.post(bytes_of(event))) ++posted;
  CHECK(posted == 65536);
  CHECK(lost == 1);
  std::vector<uint8_t> page(static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  REQUIRE(read(reader.get(), page.data(), page.size()) == std::ssize(page));
  CHECK(pipe.post(bytes_of(event)));
}

TEST_CASE("one process cannot take every ephemeral port, and a freed one is given again", "[cm]") {
  CmMachine device;
  CmClient first(device, 1, 0), second(device, 2, 0);
  const rdma_ucm_create_id create{.ps = RDMA_PS_TCP};
  size_t bound = 0;
  uint32_t id = 0;
  const auto take_ports = [&](CmClient& client) {
    int error = 0;
    while ((error = client.write(RDMA_USER_CM_CMD_CREATE_ID, bytes_of(create))) == 0) {
      id = load<uint32_t>(client.response.data());
      if ((error = client.bind(id, "192.0.2.1", 0)) != 0) break;
      ++bound;
    }
    return error;
  };
  CHECK(take_ports(first) == ENOMEM);
  CHECK(take_ports(second) == EADDRNOTAVAIL);
  CHECK(bound == verbs::CmPorts::ephemeral_count);
  first.destroy(1);
  CHECK(second.bind(id, "192.0.2.1", 0) == 0);
}

TEST_CASE("an admitted user's processes share one quota of ids, and others are served", "[cm]") {
  CmMachine device({.ids = 3, .daemon_uid = 7});
  const uint32_t uid = GENERATE(7, 1000);
  CmClient first(device, 1, uid), second(device, 2, uid), other(device, 3, 1001);
  const rdma_ucm_create_id create{.ps = RDMA_PS_TCP};
  first.listener("192.0.2.1", 7000);
  const uint32_t spare = second.create();
  second.create();
  if (uid == 7) {
    CHECK(second.write(RDMA_USER_CM_CMD_CREATE_ID, bytes_of(create)) == 0);
    return;
  }

  CHECK(second.write(RDMA_USER_CM_CMD_CREATE_ID, bytes_of(create)) == ENOMEM);
  other.dial("192.0.2.1", 7000);
  CHECK(other.expect(verbs::CmEventType::rejected).status == 3);
  second.destroy(spare);
  other.dial("192.0.2.1", 7000);
  first.expect(verbs::CmEventType::connect_request);
}

TEST_CASE("a process at its limit of multicast joins is refused until it leaves one", "[cm]") {
  CmMachine device({.memberships = 1});
  CmClient client(device, 1);
  const auto join = [&](uint32_t id) {
    const rdma_ucm_join_ip_mcast body{0, 1, socket_address("239.0.0.1", 0), id};
    return client.write(RDMA_USER_CM_CMD_JOIN_IP_MCAST, bytes_of(body));
  };
  const std::array ids{client.create(RDMA_PS_UDP), client.create(RDMA_PS_UDP)};
  for (const uint32_t id : ids) REQUIRE(client.bind(id, "192.0.2.1", 0) == 0);
  CHECK(join(ids[0]) == 0);
  CHECK(join(ids[1]) == ENOMEM);
  client.destroy(ids[0]);
  CHECK(join(ids[1]) == 0);
}

}  // namespace
}  // namespace uroce::test
