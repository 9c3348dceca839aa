#include "nic/frame.hpp"

#include "transport/wire/packet.hpp"

namespace uroce::nic {

void Frame::seal() {
  wire::Packet packet;
  if (icrc != Icrc::missing || wire::parse(bytes(), packet)) return;
  wire::seal(writable(packet.ip));
  icrc = Icrc::good;
}

}  // namespace uroce::nic
