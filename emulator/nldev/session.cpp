// NETLINK_RDMA, as far as iproute2's `rdma` reads it. The shim passes each request on, and then
// asks for the messages of the answer one by one.
#include <libmnl/libmnl.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>

#include <nlohmann/json.hpp>

#include "emulator/commands/commands.hpp"
#include "emulator/device.hpp"
#include "emulator/lcore/snapshot.hpp"
#include "emulator/nldev/resources.hpp"

namespace uroce::emulator {
namespace nldev {
namespace {

using Datagram = std::vector<uint8_t>;

constexpr uint32_t device_index = 0;

class Answer {
 public:
  Answer(const Datagram& request, const Inventory& inventory)
      : request_(load<nlmsghdr>(request.data())), inventory_(inventory), device_(inventory.device) {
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

  std::deque<Datagram> messages() && {
    const int error = answer();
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
    add(request_.nlmsg_type, Attributes()
                                 .put<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX, device_index)
                                 .text(RDMA_NLDEV_ATTR_DEV_NAME, device_.config().port.device)
                                 .append(more)
                                 .bytes());
    return 0;
  }

  // Returns 0 or an errno.
  int answer() {
    if (RDMA_NL_GET_CLIENT(request_.nlmsg_type) != RDMA_NL_NLDEV) return EOPNOTSUPP;
    if (asks_for_another(RDMA_NLDEV_ATTR_DEV_INDEX, device_index) ||
        asks_for_another(RDMA_NLDEV_ATTR_PORT_INDEX, 1)) {
      return EINVAL;
    }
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
    const uint64_t guid = load_be64(device_.clients().port().guid.data());
    return Attributes()
        .put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, 1)  // Here it is the number of ports.
        .put<uint64_t>(RDMA_NLDEV_ATTR_NODE_GUID, guid)
        .put<uint64_t>(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, guid)
        .put<uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, channel_adapter)
        .text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
  }

  Attributes port() const {
    const verbs::PortInfo& info = device_.clients().port();
    Attributes attributes;
    attributes.put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, 1)
        .put<uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, info.state())
        .put<uint8_t>(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, info.physical_state());
    const std::string interface = device_.interface().kernel_name();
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
      kind.each(inventory_, [&](uint32_t, const auto&) { ++count; });
      table.nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY,
                 Attributes()
                     .text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind.name)
                     .put<uint64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count));
    }
    return Attributes().nest(RDMA_NLDEV_ATTR_RES_SUMMARY, table);
  }

  Attributes counters() const {
    Attributes table;
    for (const auto& [name, value] : device_.hw_counters().of_rxe(inventory_.snapshot)) {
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
    kind.each(inventory_, [&](uint32_t id, const std::function<Attributes()>& describe) {
      if (asks_for_another(kind.id, id)) return;
      const Attributes entry = describe().put<uint32_t>(kind.id, id);
      reply(is_dump() ? Attributes().nest(kind.table, Attributes().nest(kind.entry, entry))
                      : entry);
    });
    return is_dump() || !messages_.empty() ? 0 : ENOENT;
  }

  const nlmsghdr request_;
  const Inventory& inventory_;
  Device& device_;
  Numbers numbers_;  // The request's attributes of 32 bits.
  std::deque<Datagram> messages_;
};

class NetlinkSession : public Session {
 public:
  NetlinkSession(Device& device, const Credentials& caller) : device_(device), caller_(caller) {}

  // A request with no bytes asks for the next message.
  void on_request(Message request, Respond respond) override {
    if (request.bytes.empty()) {
      if (unread_->empty()) return respond({EAGAIN});
      respond({0, std::move(unread_->front())});
      return unread_->pop_front();
    }
    if (request.bytes.size() < sizeof(nlmsghdr)) return respond({EINVAL});
    device_.interface().refresh();
    take_snapshot(device_.lcores(), [&device = device_, caller = caller_, unread = unread_,
                                     bytes = request.bytes, respond](const Snapshot& snapshot) {
      *unread = Answer(bytes, {device, caller, snapshot}).messages();
      respond({});
    });
  }

 private:
  Device& device_;
  Credentials caller_;
  std::shared_ptr<std::deque<Datagram>> unread_ = std::make_shared<std::deque<Datagram>>();
};

}  // namespace
}  // namespace nldev

void begin_netlink(const Command& command) {
  command.successor = std::make_unique<nldev::NetlinkSession>(command.device, command.caller);
  command.answer(true);
}

}  // namespace uroce::emulator
