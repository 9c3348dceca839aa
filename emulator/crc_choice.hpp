#pragma once

namespace uroce::emulator {

// An emulated CPU offers carry-less multiplication, but is far slower at it than at a table. This
// times both, and makes the ICRC use the faster. No other thread may be computing one.
void choose_crc();

}  // namespace uroce::emulator
