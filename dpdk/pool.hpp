// Frame buffers. They move between ports, lcores and queues in bursts, so a Buffer is a plain
// handle, and whoever holds it last gives it back. The pool frees all of them when it goes.
#pragma once

#include <span>
#include <vector>

#include "common/bytes.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace uroce::dpdk {

struct Buffer {
  rte_mbuf* mbuf = nullptr;
  uint8_t* data = nullptr;
  uint32_t length = 0;

  Bytes bytes() const { return {data, length}; }
};

class Pool {
 public:
  static constexpr size_t max_burst = 64;
  // The room before any frame, sent or received, that its holder may use.
  static constexpr size_t least_headroom = 64;
  static size_t megabytes_for(unsigned buffers);

  explicit Pool(unsigned buffers);
  Pool(const Pool&) = delete;
  ~Pool();

  // Fills `data`, at most max_burst, with empty buffers: all of them, or none.
  [[nodiscard]] bool take(std::span<uint8_t*> data);
  // The handle of a buffer from take().
  Buffer handle(uint8_t* data, uint32_t length) const {
    return {reinterpret_cast<rte_mbuf*>(data - data_offset_), data, length};
  }
  // A new buffer holding `frame`; it has no mbuf if the pool is empty.
  Buffer copy(Bytes frame);

  // Frees received buffers, but keeps some in `spare` as if from take(), which costs less than
  // freeing one and taking another.
  void recycle(std::span<const Buffer> buffers, std::vector<uint8_t*>& spare) const;
  static void free(std::span<const Buffer> buffers);
  static void free(const Buffer& buffer) { free({&buffer, 1}); }

  rte_mempool* native() const { return pool_; }

 private:
  rte_mempool* pool_;
  size_t data_offset_;
};

}  // namespace uroce::dpdk
