// The memory regions of an embedded NIC. All are in one protection domain.
#pragma once

#include <cstdlib>

#include "embed/settings.hpp"
#include "mr/key_table.hpp"
#include "mr/local_memory.hpp"

namespace uroce::embed {

// Zeros, whose pages are taken as they are first touched.
class Zeros {
 public:
  // Throws std::invalid_argument if the machine has not so much.
  explicit Zeros(size_t size);

  MutableBytes bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<uint8_t, decltype(&std::free)> data_;
  size_t size_;
};

class Regions {
 public:
  explicit Regions(uint64_t seed) : draws_(seed) {}

  Rkey add(const char* settings);
  MutableBytes range(Rkey key, uint64_t offset, uint64_t length);
  mr::KeyTable& keys() { return keys_; }
  // Undoes any Send with invalidate.
  void revalidate();
  // Such as "0x1234, 0x5678".
  std::string keys_text() const;

 private:
  struct Entry {
    explicit Entry(size_t size) : memory(size) {}

    Zeros memory;
    mr::Region region;
  };

  uint64_t draws_;
  mr::PlainMemory memory_;
  std::map<Rkey, Entry> entries_;
  mr::KeyTable keys_;
};

}  // namespace uroce::embed
