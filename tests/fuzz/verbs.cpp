// What a program writes to uverbs and to rdma_cm: well-formed commands in any order, with any of
// their bytes changed. Each is answered once, and closing the device leaves nothing behind.
// Neither an exception nor a client that is ended for one is an answer.
#include <csignal>

#include "common/own_commands.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/unit/cm_device.hpp"
#include "tests/unit/verbs_device.hpp"

namespace uroce::fuzz {
namespace {

using rig::Buffer;
constexpr int most_steps = 100;

template <class... Parts>
Buffer join(const Parts&... parts) {
  Buffer all;
  for (const Bytes part : {Bytes(bytes_of(parts))...})
    all.insert(all.end(), part.begin(), part.end());
  return all;
}

void damage(Input& in, Buffer& request) {
  while (in.byte() >= 192) {
    const size_t at = in.below(request.size());
    std::ranges::copy(in.bytes(std::min<size_t>(request.size() - at, 1 + in.below(8))),
                      &request[at]);
  }
  if (in.byte() >= 248) request.resize(in.byte());
}

void require_nobody_ended(const std::vector<Incident>& incidents) {
  require(std::ranges::count(incidents, Reason::client_ended,
                             [](const Incident& incident) { return incident.refusal.reason; }) == 0,
          "no command ends its client");
}

class Uverbs {
 public:
  explicit Uverbs(Input& input) : in_(input) {}

  void run() {
    device_.call(IB_USER_VERBS_CMD_ALLOC_PD, uint64_t{0});
    device_.call(IB_USER_VERBS_CMD_CREATE_CQ, ib_uverbs_create_cq{.cqe = 3, .comp_channel = -1});
    for (int left = most_steps; left != 0 && !in_.empty(); --left) {
      constexpr uint32_t linuxs = IB_USER_VERBS_CMD_OPEN_QP + 2;
      constexpr uint32_t own = protocol::AlterPages::command + 1 - protocol::ReportRefusal::command;
      uint32_t command = in_.below(linuxs + own);
      if (command >= linuxs) command += protocol::ReportRefusal::command - linuxs;
      Buffer request = test::VerbsDevice::request(command, body_for(command));
      if (in_.byte() >= 240) extend(request);
      damage(in_, request);
      const verbs::Reply reply = device_.write(request);
      require(!reply.failure, "no command ends its client");
      require(reply.error == 0 || (reply.bytes.empty() && reply.fds.empty()),
              "a refusal carries nothing");
      device_.nic.pass({}, device_.nic.take_sent());
    }
    require_nobody_ended(device_.nic.incidents);
    std::set<Qpn> numbers;
    device_.context.qps.each([&](const verbs::Qp& qp) { numbers.insert(qp.endpoint->qp.qpn); });
    require(device_.nic.engine.endpoints().size() == numbers.size(),
            "the engine has the context's QPs and no others");
    device_.withdraw();
    require(device_.nic.engine.endpoints().empty(), "no QP outlasts its context");
    device_.context.release_qpns();
    require(device_.qpns.empty(), "no QP number leaks");
  }

 private:
  // The extended form has a second header, in place of the response pointer.
  static void extend(Buffer& request) {
    auto header = load<ib_uverbs_cmd_hdr>(request.data());
    header.command |= IB_USER_VERBS_CMD_FLAG_EXTENDED;
    header.out_words = 8;
    std::ranges::copy(bytes_of(header), request.begin());
    request.insert(request.begin() + sizeof header, sizeof(uint64_t), 0);
    request.resize(request.size() + 16);
  }

  uint32_t handle() { return in_.below(3); }
  Access access() { return in_.byte() | in_.below(4) * rights::flush_global; }
  Rkey some_key() const {
    Rkey key{};
    device_.context.regions.each([&](const auto& region) { key = region.value.key; });
    return key;
  }
  uint8_t small() { return static_cast<uint8_t>(in_.below(8)); }

  Buffer body_for(uint32_t command) {
    constexpr uint64_t response = 0;
    switch (command) {
      case IB_USER_VERBS_CMD_REG_MR:
        return join(ib_uverbs_reg_mr{0, 0, in_.byte(), 0, handle(), access()});
      case IB_USER_VERBS_CMD_REREG_MR:
        return join(ib_uverbs_rereg_mr{0, handle(), small(), 0, in_.byte(), 0, handle(), access()});
      case IB_USER_VERBS_CMD_OPEN_XRCD: return join(ib_uverbs_open_xrcd{0, UINT32_MAX, 0});
      case IB_USER_VERBS_CMD_OPEN_QP:
        return join(
            ib_uverbs_open_qp{0, 0, handle(), 0x11 + handle(), uint8_t(QpType::xrc_receive)});
      case protocol::FinishErrand::command:
        return join(protocol::FinishErrand{small(), small(), in_.byte(), 1, small()});
      case protocol::Advise::command:
        return join(
            protocol::Advise{handle(), handle(), handle(), 1, {{small(), in_.byte(), some_key()}}});
      case protocol::ReportRefusal::command: return join(uint64_t{in_.byte()}, uint64_t{small()});
      case protocol::AllocNullMr::command:
      case protocol::AllocTd::command:
      case protocol::DeallocTd::command:
      case protocol::AllocParentDomain::command:
      case protocol::StampCq::command:
      case protocol::LimitRate::command:
      case protocol::OrderWrites::command:
      case protocol::JoinXrcDomain::command:
      case protocol::GetSrqNumber::command: return join(handle(), handle(), handle());
      case protocol::AlterPages::command:
        return join(protocol::AlterPages{
            1, {{handle(), protocol::AlterPages::ReleasedBy{small()}, small(), small(), small()}}});
      case IB_USER_VERBS_CMD_ALLOC_MW: return join(ib_uverbs_alloc_mw{0, handle(), small()});
      case IB_USER_VERBS_CMD_CREATE_CQ:
        return join(ib_uverbs_create_cq{.cqe = small(), .comp_channel = -1});
      case IB_USER_VERBS_CMD_CREATE_SRQ:
        return join(ib_uverbs_create_srq{0, 0, handle(), small(), small()});
      case IB_USER_VERBS_CMD_MODIFY_SRQ:
        return join(ib_uverbs_modify_srq{handle(), small(), in_.byte(), small()});
      case IB_USER_VERBS_CMD_CREATE_QP:
        return join(ib_uverbs_create_qp{0, 0, handle(), handle(), handle(),
                                        in_.below(4) == 3 ? protocol::xrc_send_mark : handle(),
                                        small(), small(), small(), small(), in_.byte(), 0,
                                        static_cast<uint8_t>(in_.below(11)),
                                        static_cast<uint8_t>(in_.below(2))});
      case IB_USER_VERBS_CMD_MODIFY_QP: return modification();
      case IB_USER_VERBS_CMD_CREATE_AH: {
        ib_uverbs_create_ah body{.pd_handle = handle(), .attr = {.is_global = 1, .port_num = 1}};
        std::ranges::copy(bytes_of(rig::ip_of(1)), body.attr.grh.dgid);
        return join(body);
      }
      case IB_USER_VERBS_CMD_ATTACH_MCAST:
      case IB_USER_VERBS_CMD_DETACH_MCAST:
        return join(ib_uverbs_attach_mcast{{0xff, small()}, handle()});
      case IB_USER_VERBS_CMD_CLOSE_XRCD:
      case IB_USER_VERBS_CMD_DEALLOC_PD:
      case IB_USER_VERBS_CMD_DEREG_MR:
      case IB_USER_VERBS_CMD_DEALLOC_MW:
      case IB_USER_VERBS_CMD_DESTROY_AH: return join(handle());
      default: return join(response, handle(), uint32_t{small()}, std::array<uint64_t, 8>{});
    }
  }

  Buffer modification() {
    using namespace qp::attr;
    constexpr uint32_t to_rtr = address | path_mtu | dest_qpn | rq_psn;
    constexpr std::array<uint32_t, 8> masks{
        0,      pkey_index | port | qp::attr::access,
        sq_psn, pkey_index | port | qkey,
        to_rtr, to_rtr | max_dest_rd_atomic | min_rnr_timer,
        qkey,   sq_psn | timeout | retry_count | rnr_retry | max_rd_atomic};
    ib_uverbs_modify_qp body{.dest = {.is_global = 1, .port_num = 1},
                             .qp_handle = handle(),
                             .attr_mask = state | masks[small()],
                             .dest_qp_num = 0x11 + handle(),
                             .qp_state = small(),
                             .path_mtu = 1,
                             .port_num = 1};
    std::ranges::copy(bytes_of(rig::ip_of(1)), body.dest.dgid);
    return join(body);
  }

  Input& in_;
  test::VerbsDevice device_;
};

class RdmaCm {
 public:
  explicit RdmaCm(Input& input) : in_(input) { machine_.add({test::ip("127.1.0.1")}); }

  void run() {
    for (int left = most_steps; left != 0 && !in_.empty(); --left) step();
    for (auto& channel : channels_) channel.reset();
    fail_resolutions();
    machine_.run(std::chrono::hours(24 * 7));
    require_nobody_ended(machine_.incidents);
    require(machine_.rdma.counts() == verbs::CmCounts{}, "nothing outlasts its channel for ever");
  }

 private:
  // As in a pid namespace that the daemon cannot see.
  static Owner owner_of(unsigned channel) { return {.uid = 1000, .process = 1 + channel / 2}; }

  void open_again(unsigned number) {
    try {
      const verbs::CmChannel twin(machine_.rdma, owner_of(number), number, number, [](bool) {});
    } catch (const std::system_error&) {
      return;  // The program gets its errno.
    }
    require(false, "a channel's number is refused while it is in use");
  }

  void step() {
    const unsigned number = in_.below(channels_.size());
    auto& channel = channels_[number];
    if (!channel) channel.emplace(machine_.rdma, owner_of(number), number, number, [](bool) {});
    switch (const uint32_t command = in_.below(34)) {
      case 33: return write(*channel, verbs::ucma::write_event);
      case 32: return write(*channel, verbs::ucma::resolve_ib_service);
      case 31: return channel.reset();
      case 30: return machine_.run(ib_timeout(in_.below(24)));
      case 29: return machine_.mads.clear();
      case 28: return fail_resolutions();
      case 27: return machine_.rdma.address_removed(0, test::ip("192.0.2.1"));
      case 26: return open_again(number);
      case 25: return machine_.rdma.remove_device(in_.below(2));
      case 24: return add_again(in_.below(2));
      case 23: machine_.views[number] = in_.below(4); return;
      default: return write(*channel, command);
    }
  }

  void write(verbs::CmChannel& channel, uint32_t command) {
    Buffer appended;
    const Buffer body = body_for(command, appended);
    Buffer request = join(rdma_ucm_cmd_hdr{command, static_cast<uint16_t>(body.size()), 1024});
    for (const Buffer& part : {body, appended})
      request.insert(request.end(), part.begin(), part.end());
    damage(in_, request);
    Buffer response;
    channel.command(request, response);
    require(response.empty() || response.size() <= load<rdma_ucm_cmd_hdr>(request.data()).out,
            "a response fits the program's buffer");
  }

  void add_again(unsigned device) { machine_.rdma.add_device(device, machine_.nics[device]); }

  void fail_resolutions() {
    for (const auto& done : std::exchange(machine_.unanswered, {})) done(EHOSTUNREACH, {});
  }

  sockaddr_in6 address() {
    constexpr std::array ips{"192.0.2.1", "0.0.0.0",   "fd00::1",   "::",
                             "192.0.2.9", "239.0.0.1", "127.1.0.1", "127.0.0.1"};
    const char* ip = ips[in_.below(ips.size())];
    return test::socket_address(ip, static_cast<uint16_t>(7471 * in_.below(2)));
  }

  rdma_ucm_conn_param parameters() {
    return {.qp_num = in_.byte(), .private_data_len = in_.byte(), .valid = 1};
  }

  Buffer body_for(uint32_t command, Buffer& appended) {
    constexpr std::array<uint16_t, 3> spaces{RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB};
    const uint32_t id = in_.below(6);
    switch (command) {
      case RDMA_USER_CM_CMD_CREATE_ID:
        return join(rdma_ucm_create_id{1, 0, spaces[id % spaces.size()], in_.byte()});
      case RDMA_USER_CM_CMD_BIND_IP: return join(rdma_ucm_bind_ip{0, address(), id});
      case RDMA_USER_CM_CMD_RESOLVE_IP: return join(rdma_ucm_resolve_ip{{}, address(), id});
      case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return join(rdma_ucm_join_ip_mcast{0, 1, address(), id});
      case RDMA_USER_CM_CMD_CONNECT: return join(rdma_ucm_connect{parameters(), id});
      case RDMA_USER_CM_CMD_ACCEPT: return join(rdma_ucm_accept{2, parameters(), id});
      case RDMA_USER_CM_CMD_REJECT: return join(rdma_ucm_reject{id, in_.byte(), in_.byte()});
      case verbs::ucma::write_event:
        return join(verbs::ucma::WriteEvent{id, 0, verbs::CmEventType{17 + in_.below(3)}, 0, 1});
      case RDMA_USER_CM_CMD_LISTEN:
      case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      case RDMA_USER_CM_CMD_DISCONNECT:
      case RDMA_USER_CM_CMD_NOTIFY: return join(id, in_.below(8));
      case RDMA_USER_CM_CMD_SET_OPTION:
        appended.assign(in_.below(5), 1);
        return join(
            rdma_ucm_set_option{0, id, 0, in_.below(5), static_cast<uint32_t>(appended.size())});
      case RDMA_USER_CM_CMD_MIGRATE_ID:
        appended = join(uint64_t{in_.below(channels_.size())});
        [[fallthrough]];
      default: return join(uint64_t{0}, id, in_.below(8));
    }
  }

  Input& in_;
  test::CmMachine machine_{{.ids = 5, .memberships = 2, .queued_events = 6, .backlog = 2}};
  std::array<std::optional<verbs::CmChannel>, 3> channels_;  // The first two share a process.
};

}  // namespace
}  // namespace uroce::fuzz

// As the daemon does. Replies' descriptors are closed here, so an event may be written to a pipe
// with no reader, and libFuzzer would neither report that signal nor keep the input.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  std::signal(SIGPIPE, SIG_IGN);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uroce::fuzz::Input input(data, size);
  if (input.below(2) == 0) {
    uroce::fuzz::Uverbs(input).run();
  } else {
    uroce::fuzz::RdmaCm(input).run();
  }
  return 0;
}
