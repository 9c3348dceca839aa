// A list of netlink attributes, as the bytes that follow a message's header.
#pragma once

#include <string>
#include <vector>

#include "common/bytes.hpp"

namespace uroce::emulator::nldev {

class Attributes {
 public:
  // The attribute has the size of `T`, which the kernel's ABI fixes.
  template <class T>
  Attributes& put(uint16_t type, const std::type_identity_t<T>& value) {
    return add(type, bytes_of(value));
  }
  Attributes& text(uint16_t type, const std::string& value) {
    return add(type, {reinterpret_cast<const uint8_t*>(value.c_str()), value.size() + 1});
  }
  Attributes& nest(uint16_t type, const Attributes& inner) { return add(type, inner.bytes()); }
  Attributes& append(const Attributes& more);

  Bytes bytes() const { return bytes_; }

 private:
  Attributes& add(uint16_t type, Bytes value);

  std::vector<uint8_t> bytes_;
};

}  // namespace uroce::emulator::nldev
