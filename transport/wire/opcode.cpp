#include "transport/wire/opcode.hpp"

namespace uroce::wire {

std::string opcode_name(uint8_t opcode) {
  const char* name = info(opcode).name;
  if (name == nullptr) {
    constexpr const char* digits = "0123456789abcdef";
    return std::string("opcode 0x") + digits[opcode >> 4] + digits[opcode & 15];
  }
  const uint8_t service = opcode & op::service_mask;
  if (service == op::xrc) return std::string("XRC_") + name;
  return std::string(service == op::uc ? "UC_" : service == op::ud ? "UD_" : "") + name;
}

}  // namespace uroce::wire
