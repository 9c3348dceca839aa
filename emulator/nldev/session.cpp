#include "emulator/nldev/session.hpp"

#include <libmnl/libmnl.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>

#include "emulator/nldev/resources.hpp"

namespace uroce::emulator::nldev {
namespace {

using Datagram = std::vector<uint8_t>;

class Answer {
 public:
  explicit Answer(const Datagram& request) : request_(load<nlmsghdr>(request.data())) {
    const auto note = [](const nlattr* attribute, void* numbers) {
      if (mnl_attr_validate(attribute, MNL_TYPE_U32) == 0) {
        (*static_cast<Numbers*>(numbers))[mnl_attr_get_type(attribute)] =
            mnl_attr_get_u32(attribute);
      }
      return MNL_CB_OK;
    };
    mnl_attr_parse_payload(request.data() + sizeof request_, request.size() - sizeof request_, note,
                           &numbers_);
  }

  std::deque<Datagram> messages(const std::vector<Inventory>& devices) && {
    // Only a dump that names no device is about all of them.
    const bool names_one = numbers_.contains(RDMA_NLDEV_ATTR_DEV_INDEX);
    int error = is_dump() && !names_one ? 0 : EINVAL;
    for (const Inventory& inventory : devices) {
      if (asks_for_another(RDMA_NLDEV_ATTR_DEV_INDEX, inventory.device.number())) continue;
      inventory_ = &inventory;
      error = answer();
      if (error != 0 || !is_dump()) break;
    }
    if (error == 0 && is_dump()) {
      add(NLMSG_DONE, bytes_of(error));
    } else if (error != 0 || (request_.nlmsg_flags & NLM_F_ACK) != 0) {
      add(NLMSG_ERROR, bytes_of(nlmsgerr{-error, request_}));
    }
    return std::move(messages_);
  }

 private:
  using Numbers = std::map<uint16_t, uint32_t>;

  bool is_dump() const { return (request_.nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP; }
  bool asks_for_another(uint16_t attribute, uint32_t number) const {
    return numbers_.contains(attribute) && numbers_.at(attribute) != number;
  }

  void add(uint16_t type, Bytes body) {
    const nlmsghdr header{static_cast<uint32_t>(sizeof header + body.size()), type,
                          static_cast<uint16_t>(is_dump() ? NLM_F_MULTI : 0), request_.nlmsg_seq,
                          0};
    Datagram& message = messages_.emplace_back(bytes_of(header).begin(), bytes_of(header).end());
    message.insert(message.end(), body.begin(), body.end());
  }

  int reply(const Attributes& more) {
    add(request_.nlmsg_type,
        Attributes()
            .put<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX, inventory_->device.number())
            .text(RDMA_NLDEV_ATTR_DEV_NAME, inventory_->device.name())
            .append(more)
            .bytes());
    return 0;
  }

  // Returns 0 or an errno.
  int answer() {
    if (RDMA_NL_GET_CLIENT(request_.nlmsg_type) != RDMA_NL_NLDEV) return EOPNOTSUPP;
    if (asks_for_another(RDMA_NLDEV_ATTR_PORT_INDEX, 1)) return EINVAL;
    const auto command = static_cast<uint16_t>(RDMA_NL_GET_OP(request_.nlmsg_type));
    switch (command) {
      case RDMA_NLDEV_CMD_GET: return reply(device());
      case RDMA_NLDEV_CMD_PORT_GET: return reply(port());
      case RDMA_NLDEV_CMD_RES_GET: return reply(summary());
      case RDMA_NLDEV_CMD_STAT_GET:
        // No counters are bound to a QP or a region.
        return numbers_.contains(RDMA_NLDEV_ATTR_STAT_RES) ? 0 : reply(counters());
      default: break;
    }
    const auto* kind = std::ranges::find(resource_kinds, command, &ResourceKind::command);
    return kind != resource_kinds.end() ? list(*kind) : EOPNOTSUPP;
  }

  Attributes device() const {
    constexpr uint8_t channel_adapter = 1;
    const uint64_t guid = load_be64(inventory_->device.clients().port().guid.data());
    return Attributes()
        .put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, 1)  // Here it is the number of ports.
        .put<uint64_t>(RDMA_NLDEV_ATTR_NODE_GUID, guid)
        .put<uint64_t>(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, guid)
        .put<uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, channel_adapter)
        .text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
  }

  Attributes port() const {
    const verbs::PortInfo& info = inventory_->device.clients().port();
    Attributes attributes;
    attributes.put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, 1)
        .put<uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, info.state())
        .put<uint8_t>(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, info.physical_state());
    const std::string interface = inventory_->device.host().interface().kernel_name();
    if (const unsigned index = if_nametoindex(interface.c_str())) {
      attributes.put<uint32_t>(RDMA_NLDEV_ATTR_NDEV_INDEX, index)
          .text(RDMA_NLDEV_ATTR_NDEV_NAME, interface);
    }
    return attributes;
  }

  Attributes summary() const {
    Attributes table;
    for (const ResourceKind& kind : resource_kinds) {
      uint64_t count = 0;
      kind.each(*inventory_, [&](uint32_t, const auto&) { ++count; });
      table.nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY,
                 Attributes()
                     .text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind.name)
                     .put<uint64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count));
    }
    return Attributes().nest(RDMA_NLDEV_ATTR_RES_SUMMARY, table);
  }

  Attributes counters() const {
    Attributes table;
    for (const auto& [name, value] :
         inventory_->device.hw_counters().of_rxe(inventory_->snapshot)) {
      table.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY,
                 Attributes()
                     .text(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, name)
                     .put<uint64_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, value));
    }
    return Attributes()
        .put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, 1)
        .nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, table);
  }

  // A dump has each object in a table. Otherwise the request names one, which comes bare.
  int list(const ResourceKind& kind) {
    kind.each(*inventory_, [&](uint32_t id, const std::function<Attributes()>& describe) {
      if (asks_for_another(kind.id, id)) return;
      const Attributes entry = describe().put<uint32_t>(kind.id, id);
      reply(is_dump() ? Attributes().nest(kind.table, Attributes().nest(kind.entry, entry))
                      : entry);
    });
    return is_dump() || !messages_.empty() ? 0 : ENOENT;
  }

  const nlmsghdr request_;
  const Inventory* inventory_ = nullptr;  // Of the device in hand.
  Numbers numbers_;                       // The request's attributes of 32 bits.
  std::deque<Datagram> messages_;
};

class NetlinkSession : public Session {
 public:
  NetlinkSession(Daemon& daemon, const Credentials& caller, uint64_t view)
      : daemon_(daemon), caller_(caller), view_(view) {}

  // A request with no bytes asks for the next message.
  void on_request(Message request, Respond respond) override {
    if (request.bytes.empty()) {
      if (unread_->empty()) return respond({EAGAIN});
      respond({0, std::move(unread_->front())});
      return unread_->pop_front();
    }
    if (request.bytes.size() < sizeof(nlmsghdr)) return respond({EINVAL});
    std::vector<Device*> devices = daemon_.devices().all();
    std::erase_if(devices, [seen = daemon_.devices().in_view(view_)](const Device* device) {
      return !device->is_present() || !is_among(device->number(), seen);
    });
    daemon_.devices().take_snapshot(
        devices, [&daemon = daemon_, caller = caller_, unread = unread_, bytes = request.bytes,
                  respond](const Snapshot& snapshot) {
          std::vector<Inventory> inventories;
          for (const NicSnapshot& nic : snapshot.nics)
            inventories.push_back({daemon.devices().of(nic), caller, nic, daemon.cm()});
          *unread = Answer(bytes).messages(inventories);
          respond({});
        });
  }

 private:
  Daemon& daemon_;
  Credentials caller_;
  uint64_t view_;
  std::shared_ptr<std::deque<Datagram>> unread_ = std::make_shared<std::deque<Datagram>>();
};

}  // namespace

std::unique_ptr<Session> session(Daemon& daemon, const Credentials& caller, uint64_t view) {
  return std::make_unique<NetlinkSession>(daemon, caller, view);
}

}  // namespace uroce::emulator::nldev
