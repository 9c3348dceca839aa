#include "embed/driven_qp.hpp"

#include "common/invariant.hpp"

namespace uroce::embed {
namespace {

uroce_completion outcome_of(uint64_t id, WcStatus status) {
  return {.id = id, .status = static_cast<uint32_t>(status), .status_name = name(status)};
}

bool carries_data(const uroce_work& work) {
  return work.operation == UROCE_WRITE || work.operation == UROCE_SEND;
}

SendRequest request_for(const uroce_work& work, const QpConfig& config) {
  using enum WrOpcode;
  SendRequest request{.wr_id = work.id, .immediate = __builtin_bswap32(work.imm)};
  request.rdma = {work.addr, Rkey{work.rkey}};
  switch (work.operation) {
    case UROCE_WRITE: request.opcode = work.has_imm != 0 ? write_immediate : write; break;
    case UROCE_SEND: request.opcode = work.has_imm != 0 ? send_immediate : send; break;
    case UROCE_READ: request.opcode = read; break;
    case UROCE_FETCH_ADD:
      request.opcode = fetch_add;
      request.atomic = {work.addr, work.value, 0, Rkey{work.rkey}};
      break;
    default:
      request.opcode = compare_swap;
      request.atomic = {work.addr, work.compare, work.value, Rkey{work.rkey}};
  }
  if (config.type == QpType::ud)
    request.datagram = {.qpn = raw(config.attributes.dest_qpn), .qkey = config.attributes.qkey};
  return request;
}

Buffer bytes_for(const uroce_work& work) {
  const auto* const data = static_cast<const uint8_t*>(work.data);
  if (carries_data(work)) return {data, data + work.length};
  return Buffer(work.operation == UROCE_READ ? work.length : sizeof(uint64_t));
}

}  // namespace

DrivenQp::DrivenQp(Runner& runner, mr::KeyTable& keys, const QpConfig& config)
    : runner_(runner),
      config_(config),
      header_room_(config.type == QpType::ud ? wire::grh_bytes : 0),
      receive_memory_(config.recv_depth * (header_room_ + config.recv_size)),
      queues_(config.peer.is_unspecified() ? 0 : send_depth, config.recv_depth, Pd{},
              qp::Observer::nobody()),
      endpoint_(queues_.attached_to({.type = config.type,
                                     .qpn = config.qpn,
                                     .keys = &keys,
                                     .leniency = config.leniency,
                                     .is_static = true}),
                &addresses_) {}

void DrivenQp::start() {
  runner_.engine().add(endpoint_);
  runner_.engine().configure(endpoint_, config_.attributes, {.destination = config_.peer});
  for (uint32_t index = 0; index < config_.recv_depth; ++index) post_receive(index);
}

void DrivenQp::check(const uroce_work& work) const {
  if (config_.peer.is_unspecified()) reject("QP {:#x} needs a peer_ip to post", raw(config_.qpn));
  if (work.operation > UROCE_COMPARE_SWAP) reject("there is no operation {}", work.operation);
  if (config_.type == QpType::ud && work.operation != UROCE_SEND) reject("a UD QP can only send");
  if (config_.type == QpType::uc && !carries_data(work)) reject("a UC QP can only write and send");
  if (work.has_imm != 0 && !carries_data(work)) reject("only a Write or a Send has an imm");
  if (work.length > limits::message_bytes)
    reject("the length is {}, and a message has at most {}", work.length, limits::message_bytes);
  if (carries_data(work) && work.length != 0 && work.data == nullptr) reject("the data is NULL");
  if (posted_.size() == send_depth)
    reject("QP {:#x} has {} requests that were not polled", raw(config_.qpn), send_depth);
}

void DrivenQp::post(const uroce_work& work) {
  check(work);
  posted_.push_back({request_for(work, config_), bytes_for(work)});
  ++unhanded_;
  if (path_ == PathState::known) return hand_over();
  if (std::exchange(path_, PathState::sought) == PathState::sought) return;
  runner_.agent().resolve(runner_.now(), {}, config_.peer, {},
                          [weak = weak_from_this()](int error, const wire::Path& path) {
                            if (const auto self = weak.lock()) self->on_path(error, path);
                          });
}

void DrivenQp::on_path(int error, wire::Path path) {
  transport::Engine& engine = runner_.engine();
  if (error != 0) {
    engine.fail(endpoint_, {{Reason::neighbour_unreachable}});
  } else {
    path.traffic_class = static_cast<uint8_t>(config_.dscp << 2);
    path.source_port = wire::source_port_for(0, config_.qpn);
    engine.set_path(endpoint_, path);
    addresses_[0] = {.route = engine.route_along(path)};
  }
  path_ = PathState::known;
  hand_over();
}

void DrivenQp::hand_over() {
  for (; unhanded_ != 0; --unhanded_) {
    Posted& work = posted_[posted_.size() - unhanded_];
    invariant(queues_.post_send(work.request, work.bytes), "posted work fits the send queue");
  }
  runner_.engine().doorbell(endpoint_);
}

std::optional<uroce_completion> DrivenQp::poll() {
  const auto done = queues_.poll_send();
  if (!done) return std::nullopt;
  latest_ = std::move(posted_.front().bytes);
  posted_.pop_front();
  uroce_completion completion = outcome_of(done->wr_id, done->status);
  if (done->status != WcStatus::success) return completion;
  if (done->opcode == WcOpcode::read) {
    completion.data = latest_.data();
    completion.length = static_cast<uint32_t>(latest_.size());
  } else if (done->opcode == WcOpcode::fetch_add || done->opcode == WcOpcode::compare_swap) {
    completion.value = load<uint64_t>(latest_.data());
  }
  return completion;
}

MutableBytes DrivenQp::receive_buffer(uint64_t index) const {
  const size_t size = header_room_ + config_.recv_size;
  return receive_memory_.bytes().subspan(index * size, size);
}

void DrivenQp::post_receive(uint64_t index) {
  invariant(queues_.post_receive(index, receive_buffer(index)), "each receive is posted once");
}

std::optional<uroce_completion> DrivenQp::receive() {
  if (config_.recv_depth == 0) reject("QP {:#x} needs recv=keep to receive", raw(config_.qpn));
  auto done = queues_.poll_receive();
  // The caller never posted these, so their flush is no news.
  while (done && done->status == WcStatus::flushed) done = queues_.poll_receive();
  if (!done) return std::nullopt;
  uroce_completion completion = outcome_of(0, done->status);
  if (done->status == WcStatus::success && done->opcode == WcOpcode::receive) {
    const Bytes message = receive_buffer(done->wr_id).first(done->length).subspan(header_room_);
    latest_.assign(message.begin(), message.end());
    completion.data = latest_.data();
    completion.length = static_cast<uint32_t>(latest_.size());
  }
  if ((done->flags & wc_flag::immediate) != 0) {
    completion.has_imm = 1;
    completion.imm = __builtin_bswap32(done->immediate);
  }
  post_receive(done->wr_id);
  return completion;
}

}  // namespace uroce::embed
