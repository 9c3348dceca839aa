// Carries out one command of the rdma_cm ABI. Each handler returns the errno that Linux would.
#pragma once

#include "verbs/cm/channel.hpp"

namespace uroce::verbs {

class CmCommand {
 public:
  CmCommand(CmChannel& channel, std::vector<uint8_t>& response)
      : channel_(channel),
        cm_(channel.cm_),
        host_(cm_.host_),
        devices_(cm_.devices_),
        process_(channel.process_),
        response_(response) {}

  int run(Bytes request);

 private:
  using State = CmId::State;

  // The least that the oldest library sends, and the least room that it leaves for the response.
  struct Sizes {
    size_t in;
    size_t out;
  };

  // command.cpp: framing, and the life of ids and events.
  int dispatch();
  template <class Body>
  int call(int (CmCommand::*handler)(const Body&), Sizes sizes = {sizeof(Body), 0});
  template <class Body>
  int call(int (CmCommand::*handler)(CmId&, const Body&), Sizes sizes = {sizeof(Body), 0});
  int read_body(MutableBytes body, Sizes sizes);
  int create_id(const rdma_ucm_create_id& body);
  int destroy_id(CmId& id, const rdma_ucm_destroy_id& body);
  int migrate_id(const rdma_ucm_migrate_id& body);
  int get_event(const rdma_ucm_get_event& body);
  int write_event(CmId& id, const ucma::WriteEvent& body);
  int set_option(CmId& id, const rdma_ucm_set_option& body);

  // addressing.cpp
  int bind_ip(CmId& id, const rdma_ucm_bind_ip& body);
  int bind(CmId& id, const SocketAddress& address);
  int listen(CmId& id, const rdma_ucm_listen& body);
  int resolve_ip(CmId& id, const rdma_ucm_resolve_ip& body);
  void start_resolving(CmId& id);
  int resolve_route(CmId& id, const rdma_ucm_resolve_route& body);
  int query_route(CmId& id, const rdma_ucm_query& body);
  int join(CmId& id, const rdma_ucm_join_ip_mcast& body);
  int leave(const rdma_ucm_destroy_id& body);
  int refuse_bind(int error, const SocketAddress& address, const char* why);

  // connecting.cpp
  int connect(CmId& id, const rdma_ucm_connect& body);
  int accept(CmId& id, const rdma_ucm_accept& body);
  int reject(CmId& id, const rdma_ucm_reject& body);
  int disconnect(CmId& id, const rdma_ucm_disconnect& body);
  int notify(CmId& id, const rdma_ucm_notify& body);
  int init_qp_attr(CmId& id, const rdma_ucm_init_qp_attr& body);

  int respond(Bytes bytes);
  int refuse(int error, const Refusal& refusal, const Ip& address = {});
  int invalid(const char* field, uint64_t actual, int error = EINVAL);
  int above_limit(const char* field, uint64_t actual, uint64_t limit);
  int unsupported(const char* field, uint64_t actual, int error);
  int unknown_handle(const char* field, uint64_t actual, int error = ENOENT);
  int wrong_state(const char* what);
  int device_gone(const CmId& id);

  CmChannel& channel_;
  RdmaCm& cm_;
  CmHost& host_;
  const CmDevices& devices_;
  CmProcess& process_;
  std::vector<uint8_t>& response_;
  CmDevice* concerned_ = nullptr;  // The device that a refusal is reported for, if any.
  rdma_ucm_cmd_hdr header_{};
  Bytes body_;
  Bytes appended_;  // By the shim.
};

}  // namespace uroce::verbs
