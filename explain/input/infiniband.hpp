// RoCE v1 and native InfiniBand. Their transport is RoCEv2's, so each packet is given the IPv6 and
// UDP headers that it would have there, and then takes the same path.
#pragma once

#include <vector>

#include "common/refusal.hpp"
#include "explain/input/record.hpp"

namespace uroce::explain {

bool is_native(const Record& record);
// Up to the ICRC's end, by the LRH or the GRH. It is 0 if that is cut off, or no BTH follows.
size_t native_size(const Record& record);

// The record must have a native_size(). The result lies in `buffer`.
Record as_roce_v2(const Record& record, std::vector<uint8_t>& buffer);
// The record must hold all of its native_size().
Objection check_native_icrc(const Record& record);
void add_native_headers(const Record& record, Headers& headers);

// An IP address, a GID, or such as "LID 3".
std::string address_text(const Ip& address);

}  // namespace uroce::explain
