// Owners of verbs objects and of registered memory.
#pragma once

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <span>

#include "tests/verbs/harness.hpp"

namespace check {

// Converts to the plain pointer, so that it can be passed to any verb.
template <class T, int (*Destroy)(T*)>
class Owned {
 public:
  Owned() = default;
  Owned(T* object, const char* what) : object_(object) {
    if (object == nullptr) fail(what + (": errno " + std::to_string(errno)));
  }
  operator T*() const { return object_.get(); }
  T* operator->() const { return object_.get(); }
  void reset() { object_.reset(); }

 private:
  struct Deleter {
    void operator()(T* object) const {
      const int result = Destroy(object);
      if (result != 0) fail_later("destroying an object", result < 0 ? errno : result);
    }
  };
  std::unique_ptr<T, Deleter> object_;
};

// ibv_dealloc_mw is static, so it cannot name a type that several files share.
int dealloc_window(ibv_mw* window);

using Ah = Owned<ibv_ah, ibv_destroy_ah>;
using CompChannel = Owned<ibv_comp_channel, ibv_destroy_comp_channel>;
using Context = Owned<ibv_context, ibv_close_device>;
using Cq = Owned<ibv_cq, ibv_destroy_cq>;
using Mr = Owned<ibv_mr, ibv_dereg_mr>;
using Mw = Owned<ibv_mw, dealloc_window>;
using Pd = Owned<ibv_pd, ibv_dealloc_pd>;
using Qp = Owned<ibv_qp, ibv_destroy_qp>;
using Srq = Owned<ibv_srq, ibv_destroy_srq>;

using Bytes = std::span<uint8_t>;

constexpr int remote_access =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
constexpr int all_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | remote_access;
constexpr uint8_t guard_byte = 0xa5;
inline const size_t page = static_cast<size_t>(getpagesize());
constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int map_private = MAP_PRIVATE | MAP_ANONYMOUS;

class Pages {
 public:
  enum Backing { anonymous, file };
  // A hole in pages that lie `apart` stays one. Elsewhere any thread's next mapping may fill it.
  enum Place { anywhere, apart };
  explicit Pages(size_t size, Backing backing = anonymous, Place place = anywhere);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  Bytes bytes;
};

// Registered memory, which starts full of guard bytes.
class Region {
 public:
  Region(ibv_pd* pd, size_t size, int access = all_access);
  Region(ibv_pd* pd, Bytes memory, int access = all_access);

  uint64_t address(size_t offset = 0) const;
  ibv_sge sge(size_t offset, size_t length) const;
  ibv_sge whole() const { return sge(0, bytes.size()); }
  Bytes part(size_t offset, size_t length) const { return bytes.subspan(offset, length); }
  uint64_t word(size_t offset) const;
  void set_word(size_t offset, uint64_t value);

  void clear();
  // Writes a pattern that does not repeat, so that a misplaced packet shows.
  void fill(uint64_t seed = 1);
  // Expects `content` at `offset`, and guard bytes everywhere else.
  void expect_only(size_t offset, Bytes content) const;
  void expect_untouched() const { expect_only(0, {}); }

 private:
  std::vector<uint8_t> heap_;

 public:
  Bytes bytes;
  Mr mr;
};

void expect_bytes(Bytes actual, Bytes expected);

Context open_first_device();
Cq make_cq(ibv_context* context, int depth, ibv_comp_channel* channel = nullptr);

// Signalled work requests. Each points at its SGE, which must outlive the post.
ibv_send_wr request(ibv_wr_opcode opcode, const ibv_sge& sge, uint64_t id = 0);
ibv_send_wr aimed(ibv_send_wr wr, uint64_t address, uint32_t rkey);
ibv_send_wr aimed(const ibv_send_wr& wr, const Region& target, size_t offset = 0);
int try_post(ibv_qp* qp, ibv_send_wr wr);
void post(ibv_qp* qp, const ibv_send_wr& wr);
void post_receive(ibv_qp* qp, std::span<ibv_sge> sges, uint64_t id = 0);
void post_receive(ibv_qp* qp, ibv_sge sge, uint64_t id = 0);

ibv_wc next_completion(ibv_cq* cq, double seconds = patience);
ibv_wc expect_completion(ibv_cq* cq, uint64_t id = 0, ibv_wc_status status = IBV_WC_SUCCESS,
                         double seconds = patience);
void expect_no_completion(ibv_cq* cq);

ibv_qp_attr query(ibv_qp* qp);
void move_to(ibv_qp* qp, ibv_qp_state state);
void expect_state(ibv_qp* qp, ibv_qp_state state);

}  // namespace check
