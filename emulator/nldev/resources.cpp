#include "emulator/nldev/resources.hpp"

#include <rdma/rdma_netlink.h>

#include "verbs/cm/abi.hpp"

namespace uroce::emulator::nldev {
namespace {

using Visit = ResourceKind::Visit;

// The tool puts the device's own objects in brackets, as it does the kernel's.
Attributes owned_by(const Owner& owner, const std::string& own_name = "uroce") {
  Attributes attributes;
  if (owner.uid == Owner::device_uid) attributes.text(RDMA_NLDEV_ATTR_RES_KERN_NAME, own_name);
  if (owner.pid != 0) attributes.put<uint32_t>(RDMA_NLDEV_ATTR_RES_PID, owner.pid);
  return attributes;
}

// Handles count within a context, and these numbers within the device.
uint32_t number_of(const Clients::Open& open, uint32_t handle, uint32_t limit = limits::objects) {
  return open.number * limit + handle;
}

std::vector<std::reference_wrapper<const Clients::Open>> visible_contexts(
    const Inventory& inventory) {
  std::vector<std::reference_wrapper<const Clients::Open>> visible;
  for (const Clients::Open& open : inventory.device.clients().contexts()) {
    if (may_see(inventory.caller, open.context.owner)) visible.emplace_back(open);
  }
  return visible;
}

// `describe(open, object)` gives what only that kind of object has.
template <class T, class Describe>
void each_object(const Inventory& inventory, const Visit& visit,
                 verbs::Handles<T> verbs::Context::*kind, uint32_t limit, Describe describe) {
  for (const Clients::Open& open : visible_contexts(inventory)) {
    (open.context.*kind).each_by_handle([&](uint32_t handle, const T& object) {
      visit(number_of(open, handle, limit),
            [&] { return owned_by(open.context.owner).append(describe(open, object)); });
    });
  }
}

Attributes in_domain(const Clients::Open& open, Pd pd) {
  return Attributes().put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, number_of(open, raw(pd)));
}

Attributes shared_in(const Clients::Open& open, const verbs::Shared& object) {
  return Attributes()
      .put<uint64_t>(RDMA_NLDEV_ATTR_RES_USECNT, object.users)
      .put<uint32_t>(RDMA_NLDEV_ATTR_RES_CTXN, open.number);
}

Attributes region_with(const mr::Grant& region) {
  return Attributes()
      .put<uint32_t>(RDMA_NLDEV_ATTR_RES_RKEY, raw(region.key))
      .put<uint32_t>(RDMA_NLDEV_ATTR_RES_LKEY, raw(region.key))
      .put<uint64_t>(RDMA_NLDEV_ATTR_RES_MRLEN, region.length);
}

void each_context(const Inventory& inventory, const Visit& visit) {
  for (const Clients::Open& open : visible_contexts(inventory))
    visit(open.number, [&] { return owned_by(open.context.owner); });
}

void each_pd(const Inventory& inventory, const Visit& visit) {
  each_object(inventory, visit, &verbs::Context::pds, limits::objects, shared_in);
}

void each_cq(const Inventory& inventory, const Visit& visit) {
  each_object(inventory, visit, &verbs::Context::cqs, limits::objects,
              [](const Clients::Open& open, const verbs::Cq& cq) -> Attributes {
                return shared_in(open, cq).put<uint32_t>(RDMA_NLDEV_ATTR_RES_CQE,
                                                         cq.block.ring().shape().capacity());
              });
}

void each_srq(const Inventory& inventory, const Visit& visit) {
  each_object(inventory, visit, &verbs::Context::srqs, limits::objects,
              [](const Clients::Open& open, const verbs::Srq& srq) -> Attributes {
                return in_domain(open, srq.domain->pd)
                    .put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, srq.xrc ? 1 : 0);
              });
}

// No context has the number 0, so the static regions count from there.
void each_region(const Inventory& inventory, const Visit& visit) {
  uint32_t number = 0;
  for (const auto& own : inventory.device.targets().regions().all())
    visit(++number,
          [&] { return owned_by({}, own->config.name).append(region_with(own->region)); });
  each_object(inventory, visit, &verbs::Context::regions, limits::keys,
              [](const Clients::Open& open, const auto& region) -> Attributes {
                return in_domain(open, region.value.pd).append(region_with(region.value));
              });
}

void each_qp(const Inventory& inventory, const Visit& visit) {
  std::map<Qpn, Attributes> domains;
  for (const Clients::Open& open : visible_contexts(inventory)) {
    open.context.qps.each([&](const verbs::Qp& qp) {
      if (!qp.target) domains[qp.endpoint->qp.qpn] = in_domain(open, qp.domain->pd);
    });
  }
  const explain::Surroundings surroundings = inventory.device.surroundings();
  for (const QpSnapshot& qp : inventory.snapshot.qps()) {
    if (!may_see(inventory.caller, qp.owner)) continue;
    visit(raw(qp.qpn), [&] {
      Attributes attributes = owned_by(qp.owner, surroundings.qp_name(qp.qpn));
      attributes.append(domains[qp.qpn])
          .put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, 1)
          .put<uint32_t>(RDMA_NLDEV_ATTR_RES_SQ_PSN, qp.next_psn.value())
          .put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, static_cast<uint8_t>(qp.type))
          .put<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, static_cast<uint8_t>(qp.state));
      if (qp.type != QpType::ud) {
        attributes.put<uint32_t>(RDMA_NLDEV_ATTR_RES_RQPN, raw(qp.attributes.dest_qpn))
            .put<uint32_t>(RDMA_NLDEV_ATTR_RES_RQ_PSN, qp.expected_psn.value())
            .put<uint8_t>(RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, 0);
      }
      return attributes;
    });
  }
}

sockaddr_storage stored(const verbs::SocketAddress& address) {
  sockaddr_storage storage{};
  store(&storage, verbs::ucma::to_abi(address));
  return storage;
}

// Those that listen or have a connection. They are numbered as they are listed.
void each_cm_id(const Inventory& inventory, const Visit& visit) {
  constexpr uint8_t connected = 5, disconnected = 6, listening = 8;
  const auto common = [](const auto& id, uint8_t state) -> Attributes {
    return owned_by(id.owner)
        .template put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, 1)
        .template put<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, state)
        .template put<uint32_t>(RDMA_NLDEV_ATTR_RES_PS, static_cast<uint32_t>(id.space))
        .template put<sockaddr_storage>(RDMA_NLDEV_ATTR_RES_SRC_ADDR, stored(id.local));
  };
  const verbs::CmSnapshot cm = inventory.cm.snapshot();
  const unsigned device = inventory.device.number();
  uint32_t number = 0;
  for (const auto& listener : cm.listeners) {
    if (may_see(inventory.caller, listener.owner) && is_among(device, listener.devices))
      visit(++number, [&] { return common(listener, listening); });
  }
  for (const auto& connection : cm.connections) {
    if (!may_see(inventory.caller, connection.owner) || connection.device != device) continue;
    visit(++number, [&] {
      return common(connection,
                    connection.state <= cm::State::established ? connected : disconnected)
          .put<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN, raw(connection.qpn))
          .put<sockaddr_storage>(RDMA_NLDEV_ATTR_RES_DST_ADDR, stored(connection.peer));
    });
  }
}

}  // namespace

#define UROCE_KIND(name, KIND, ID, each)                                   \
  ResourceKind {                                                           \
    name, RDMA_NLDEV_CMD_RES_##KIND##_GET, RDMA_NLDEV_ATTR_RES_##KIND,     \
        RDMA_NLDEV_ATTR_RES_##KIND##_ENTRY, RDMA_NLDEV_ATTR_RES_##ID, each \
  }

const std::array<ResourceKind, 7> resource_kinds{
    UROCE_KIND("pd", PD, PDN, each_pd),     UROCE_KIND("cq", CQ, CQN, each_cq),
    UROCE_KIND("qp", QP, LQPN, each_qp),    UROCE_KIND("cm_id", CM_ID, CM_IDN, each_cm_id),
    UROCE_KIND("mr", MR, MRN, each_region), UROCE_KIND("ctx", CTX, CTXN, each_context),
    UROCE_KIND("srq", SRQ, SRQN, each_srq)};

}  // namespace uroce::emulator::nldev
