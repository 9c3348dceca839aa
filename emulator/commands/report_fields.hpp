// What the reports have in common. Their fields are a promise: add to them, change none.
#pragma once

#include "common/json.hpp"
#include "emulator/commands/commands.hpp"

namespace uroce::emulator {

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
inline Json or_null(const Ip& ip) { return ip.is_unspecified() ? Json() : Json(ip.text()); }
inline Json pid_of(const Owner& owner) { return owner == Owner{} ? Json() : Json(owner.pid); }

}  // namespace uroce::emulator
