// The conformance cases, in the order in which they run.
#pragma once

#include <functional>

#include "conform/memory.hpp"

namespace uroce::conform {

// The groups that a case is in besides the one that its name starts with.
namespace trait {
constexpr unsigned fatal = 1;      // It ends the QP, or may.
constexpr unsigned malformed = 2;  // It sends a frame that no correct requester would.
}  // namespace trait

struct Case {
  std::vector<std::string> groups() const;
  bool is_named_in(const std::vector<std::string>& names) const;

  std::string name;
  Rule rule;
  unsigned needs;  // Operations, from `can`.
  unsigned traits;
  std::function<Task<>(Probe&)> run;
};

class Cases : public std::vector<Case> {
 public:
  // The case is `script(probe, arguments...)`.
  template <class... Parameters, class... Arguments>
  void add(std::string name, Rule rule, unsigned needs, unsigned traits,
           Task<> (*script)(Probe&, Parameters...), Arguments... arguments) {
    push_back({std::move(name), rule, needs, traits,
               [=](Probe& probe) { return script(probe, arguments...); }});
  }
};

// A length in terms of the path MTU.
struct Size {
  size_t at(uint32_t mtu) const { return static_cast<size_t>(mtus * int64_t{mtu} + bytes); }

  int mtus;
  int bytes;
};

struct Atomic {
  const char* name;
  uint8_t opcode;
  unsigned needs;
};
constexpr std::array<Atomic, 2> atomics{
    {{"fetch_add", wire::op::fetch_add, can::fetch_add},
     {"compare_swap", wire::op::compare_swap, can::compare_swap}}};

// The first is the one that finds the responder. It cannot be left out.
Cases all_cases();

// Each is in a file of its own, in cases/.
void add_wrap_cases(Cases& cases);
void add_operation_cases(Cases& cases);
void add_ack_cases(Cases& cases);
void add_retry_cases(Cases& cases);
void add_frame_cases(Cases& cases);
void add_resource_cases(Cases& cases);
void add_refusal_cases(Cases& cases);

}  // namespace uroce::conform
