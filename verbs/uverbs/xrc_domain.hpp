// What XRC lets processes share: domains, and the receiving QPs in them. All the contexts of a
// device that have opened a domain are on one lcore, so sharing takes no lock.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <vector>

#include <rdma/ib_user_verbs.h>

#include "common/fd.hpp"
#include "transport/engine.hpp"

namespace uroce::verbs {

struct XrcTarget;

struct XrcDomain {
  // These two are for the lcore. The first returns the number that the SRQ gets.
  uint32_t add(const qp::XrcSrq& srq, uint32_t wanted_number);
  void remove_srq(uint32_t number);

  Fd file;  // So that no other file gets its inode.
  std::shared_ptr<void> descriptor_lease;

  // These two are the lcore's.
  qp::XrcSrqs srqs;
  std::map<Qpn, XrcTarget*> targets;
};

// An XRC_RECV QP. It lasts while any context has a handle for it, and each hears of its events.
struct XrcTarget final : qp::Observer, std::enable_shared_from_this<XrcTarget> {
  XrcTarget(std::shared_ptr<XrcDomain> home, const Owner& creator);

  void on_event(AsyncEvent event) override;
  // These two are for the lcore. The second returns true if that was the last holder.
  void hold(qp::Observer& holder, transport::Engine& engine);
  bool let_go(const qp::Observer& holder, transport::Engine& engine);

  const std::shared_ptr<XrcDomain> domain;
  transport::Endpoint endpoint;
  ib_uverbs_qp_dest address{};

 private:
  std::vector<qp::Observer*> holders_;
};

// Those of one device.
class XrcDomains {
 public:
  using FileId = std::pair<dev_t, ino_t>;

  std::shared_ptr<XrcDomain> find(FileId file) const;
  void add(FileId file, const std::shared_ptr<XrcDomain>& domain);
  // Those that are open stay with their programs, and the files get new ones.
  void forget_files() { by_file_.clear(); }
  // They go round all domains, so that a request to the wrong domain finds no SRQ.
  uint32_t next_srq_number() { return latest_srq_ = latest_srq_ % mask24 + 1; }

 private:
  std::map<FileId, std::weak_ptr<XrcDomain>> by_file_;
  uint32_t latest_srq_ = 0;
};

}  // namespace uroce::verbs
