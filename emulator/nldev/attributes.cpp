#include "emulator/nldev/attributes.hpp"

#include <linux/netlink.h>

namespace uroce::emulator::nldev {

Attributes& Attributes::add(uint16_t type, Bytes value) {
  const nlattr header{static_cast<uint16_t>(sizeof header + value.size()), type};
  for (const Bytes part : {bytes_of(header), value})
    bytes_.insert(bytes_.end(), part.begin(), part.end());
  bytes_.resize(NLA_ALIGN(bytes_.size()));
  return *this;
}

Attributes& Attributes::append(const Attributes& more) {
  bytes_.insert(bytes_.end(), more.bytes_.begin(), more.bytes_.end());
  return *this;
}

}  // namespace uroce::emulator::nldev
