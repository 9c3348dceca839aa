#include "tests/verbs/puppet/mischief.hpp"

#include <rdma/ib_user_verbs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <random>

#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

// Past the provider, which would trip over the rings itself.
template <class Body>
bool is_accepted(const Device& device, uint32_t command, Body body) {
  std::array<uint64_t, 32> response{};
  struct {
    ib_uverbs_cmd_hdr header;
    std::array<uint8_t, sizeof(Body)> bytes;
  } message{{command, sizeof message / 4, sizeof response / 4}, {}};
  if constexpr (requires { body.response; }) {
    body.response = reinterpret_cast<uintptr_t>(response.data());
  } else {
    message.header.out_words = 0;
  }
  std::memcpy(message.bytes.data(), static_cast<const void*>(&body), sizeof body);
  return write(device.context->cmd_fd, &message, sizeof message) > 0;
}

bool ring_doorbell(const Device& device, uint32_t handle) {
  struct PostSend {
    uint64_t response;
    uint32_t qp_handle, wr_count, sge_count, wqe_size;
  };
  return is_accepted(device, IB_USER_VERBS_CMD_POST_SEND, PostSend{.qp_handle = handle});
}

// The start and the size of each mapping that is shared with the daemon.
std::map<uint32_t*, size_t> shared_mappings() {
  std::map<uint32_t*, size_t> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("uroce-context") == std::string::npos) continue;
    size_t dash = 0;
    const uint64_t start = std::stoull(line, &dash, 16);
    found[std::bit_cast<uint32_t*>(start)] =
        std::stoull(line.substr(dash + 1), nullptr, 16) - start;
  }
  return found;
}

// Small values pass the first checks, and so reach further than noise does.
void scribble(std::span<uint32_t> words, std::mt19937& random) {
  const size_t reach = std::min<size_t>(words.size(), size_t{128} << random() % 14);
  for (size_t hits = 1 + (reach >> random() % 8); hits != 0; --hits)
    words[random() % reach] = static_cast<uint32_t>(random() >> random() % 32);
}

// Noise spoils a key only if it lands before the daemon copies the request, which is a race. In SQD
// the daemon leaves a request in the ring.
void overwrite_a_posted_key(const Device& device, const Region& memory) {
  Link link(device);
  move_to(link.sender.qp, IBV_QPS_SQD);
  const ibv_sge sge = memory.sge(0, 999);
  link.send(request(IBV_WR_SEND, sge, 1));
  const auto sge_words = std::bit_cast<std::array<uint32_t, 4>>(sge);
  for (const auto& [start, size] : shared_mappings()) {
    uint32_t* const end = start + size / sizeof *start;
    uint32_t* const found = std::search(start, end, sge_words.begin(), sge_words.end());
    if (found != end) found[offsetof(ibv_sge, lkey) / sizeof *found] = ~sge.lkey;
  }
  move_to(link.sender.qp, IBV_QPS_RTS);
  expect_completion(link.sender.sends, 1, IBV_WC_LOC_PROT_ERR);
}

}  // namespace

void scribble_on_a_new_context(uint32_t seed) {
  const auto older = shared_mappings();
  const Device device;
  const Region memory(device.pd, 16384);
  overwrite_a_posted_key(device, memory);
  const Srq srq = make_srq(device, 15);
  std::deque<Link> links;
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD})
    links.emplace_back(device, Setup{.type = type, .rnr_timer = 1}).expect_working();
  links.emplace_back(device, Setup{.rnr_timer = 1, .srq = srq});
  // With no receive posted, those on RC keep trying, and so keep the daemon reading both rings.
  for (Link& link : links) {
    for (int i = 0; i < 8; ++i) link.send(request(IBV_WR_SEND, memory.sge(0, 1000)));
  }

  auto mappings = shared_mappings();
  std::erase_if(mappings, [&](const auto& mapping) { return older.contains(mapping.first); });
  expect(!mappings.empty(), "no mapping is shared with the daemon");
  std::mt19937 random(seed);
  for (int round = 0; round < 8; ++round) {
    for (const auto& [start, size] : mappings) {
      if (random() % 3 == 0) scribble({start, size / sizeof *start}, random);
    }
    for (const Link& link : links) {
      ring_doorbell(device, link.sender.qp->handle);
      ring_doorbell(device, link.receiver.qp->handle);
      query(link.sender.qp);  // Its answer comes after the doorbells are served.
    }
  }
  // These read the rings too. They may well be refused.
  ibv_srq_attr larger{.max_wr = 100};
  ibv_modify_srq(srq, &larger, IBV_SRQ_MAX_WR);
  for (Link& link : links) {
    ibv_resize_cq(link.sender.sends, 200);
    move_to(link.receiver.qp, IBV_QPS_ERR);
  }
}

unsigned guess_handles_in_a_new_context() {
  const Device device;
  unsigned accepted = 0;
  const auto attempt = [&](uint32_t command, auto body) {
    accepted += is_accepted(device, command, body) ? 1 : 0;
  };
  for (uint32_t handle = 0; handle < 8; ++handle) {
    attempt(IB_USER_VERBS_CMD_DEREG_MR, ib_uverbs_dereg_mr{handle});
    attempt(IB_USER_VERBS_CMD_DESTROY_QP, ib_uverbs_destroy_qp{.qp_handle = handle});
    attempt(IB_USER_VERBS_CMD_DESTROY_CQ, ib_uverbs_destroy_cq{.cq_handle = handle});
    attempt(IB_USER_VERBS_CMD_MODIFY_QP,
            ib_uverbs_modify_qp{
                .qp_handle = handle, .attr_mask = IBV_QP_STATE, .qp_state = IBV_QPS_ERR});
    accepted += ring_doorbell(device, handle) ? 1 : 0;
  }
  return accepted;
}

}  // namespace check
