#include "tests/verbs/cm/cm.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <csignal>
#include <cstring>

namespace check {
namespace {

volatile std::sig_atomic_t stopping = 0;

}  // namespace

Address::Address(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw std::invalid_argument("not an IP address: " + host);
  }
  std::memcpy(&storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
}

const char* Event::name() const { return rdma_event_str(type) + std::strlen("RDMA_CM_EVENT_"); }

void Event::print() const { say("%s status %d", name(), status); }

Channel::Channel() : channel_(rdma_create_event_channel(), rdma_destroy_event_channel) {
  if (!channel_) must(-1, "rdma_create_event_channel");
}

std::optional<Event> Channel::next(double seconds) const {
  while (readable(fd(), seconds)) {
    rdma_cm_event* raw = nullptr;
    must(rdma_get_cm_event(*this, &raw), "rdma_get_cm_event");
    const rdma_conn_param& peer = raw->param.conn;
    const auto* data = static_cast<const uint8_t*>(peer.private_data);
    Event event{
        raw->event,           raw->status, raw->id, raw->listen_id, peer.responder_resources,
        peer.initiator_depth, {}};
    if (data != nullptr) event.private_data.assign(data, data + peer.private_data_len);
    rdma_ack_cm_event(raw);
    if (event.type != RDMA_CM_EVENT_TIMEWAIT_EXIT) return event;
  }
  return std::nullopt;
}

Event Channel::expect(rdma_cm_event_type type) const {
  const std::string wanted = rdma_event_str(type);
  const auto event = next(patience);
  if (!event) fail("no " + wanted + " came");
  if (event->type != type) {
    fail("expected " + wanted + ", got " + event->name() + " status " +
         std::to_string(event->status));
  }
  return *event;
}

int destroy_id_and_qp(rdma_cm_id* id) {
  if (id->qp != nullptr) rdma_destroy_qp(id);
  return rdma_destroy_id(id);
}

Id make_id(const Channel& channel) {
  rdma_cm_id* id = nullptr;
  must(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  return {id, "rdma_create_id"};
}

uint16_t port_of(rdma_cm_id* id) { return ntohs(rdma_get_src_port(id)); }

void make_qp(rdma_cm_id* id, ibv_pd* pd, ibv_cq* cq, uint32_t receives) {
  ibv_qp_init_attr init{
      .send_cq = cq, .recv_cq = cq, .cap = {queue_depth, receives, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  must(rdma_create_qp(id, pd, &init), "rdma_create_qp");
}

rdma_conn_param default_parameters() {
  return {.responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7};
}

void shorten_ack_timeout(rdma_cm_id* id) {
  uint8_t timeout = 16;
  must(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout),
       "setting the ACK timeout");
}

Id listen_on(const Channel& channel, const Arguments& arguments) {
  Id listener = make_id(channel);
  must(rdma_bind_addr(listener, Address(arguments.host, arguments.port).get()), "rdma_bind_addr");
  must(rdma_listen(listener, 1024), "rdma_listen");
  say("listening on port %u", port_of(listener));
  return listener;
}

void accept_with_offer(rdma_cm_id* id, const Region& region, rdma_conn_param parameters) {
  const auto offer = Offer{region.address(), region.mr->rkey, region.bytes.size()}.encode();
  parameters.private_data = offer.data();
  parameters.private_data_len = offer.size();
  must(rdma_accept(id, &parameters), "rdma_accept");
}

Offer Offer::decode(const std::vector<uint8_t>& bytes) {
  expect_at_least(bytes.size(), size, "the private data's length");
  size_t at = 0;
  const auto take = [&](int width) {
    uint64_t value = 0;
    while (width-- > 0) value = value << 8 | bytes[at++];
    return value;
  };
  return {take(8), static_cast<uint32_t>(take(4)), take(8)};
}

std::array<uint8_t, Offer::size> Offer::encode() const {
  std::array<uint8_t, size> bytes{};
  size_t at = 0;
  const auto put = [&](uint64_t value, int width) {
    while (width-- > 0) bytes[at++] = static_cast<uint8_t>(value >> 8 * width);
  };
  put(address, 8);
  put(rkey, 4);
  put(length, 8);
  return bytes;
}

void catch_stop_signals() {
  for (const int number : {SIGTERM, SIGINT}) std::signal(number, [](int) { stopping = 1; });
}

bool stop_requested() { return stopping != 0; }

}  // namespace check
