#include "verbs/shim/provider/operations.hpp"

#include <dlfcn.h>

namespace uroce::shim::provider {
namespace {

// The size of the whole verbs_context, which ends with `context`.
size_t extended_size(const ibv_context& context) {
  return reinterpret_cast<const size_t*>(&context)[-1];
}

void* start_of(ibv_context& context, size_t size) {
  return reinterpret_cast<char*>(&context + 1) - size;
}

}  // namespace

void* symbol_in(const char* path, const char* name) {
  void* library = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  void* found = dlsym(library, name);
  dlclose(library);
  return found;
}

// A verbs_context grows at its front, so its size tells where the ibv_context is.
ibv_context* context_within(void* extended_context) {
  constexpr size_t farthest = 2048;
  for (size_t offset = sizeof(size_t); offset <= farthest; offset += sizeof(size_t)) {
    auto* context = reinterpret_cast<ibv_context*>(static_cast<char*>(extended_context) + offset);
    if (extended_size(*context) == offset + sizeof *context &&
        context->abi_compat == __VERBS_ABI_IS_EXTENDED) {
      return context;
    }
  }
  return nullptr;
}

// Gives a scratch context a table in which each slot has a mark of its own. The public fields then
// show which slots they come from. A mark is the address of that slot in `ours_`.
Operations::Operations(SetOps& set_ops, ibv_context& context, const void* const* stock)
    : set_ops_(set_ops), context_(context), stock_(stock) {
  const void* marks[most_slots];
  for (size_t slot = 0; slot < most_slots; ++slot) marks[slot] = &ours_[slot];
  fill_scratch(marks);
}

void Operations::fill_scratch(const void* const* table) {
  const size_t size = extended_size(context_);
  if (size > sizeof scratch_) return;
  scratch_.known.priv = reinterpret_cast<verbs_ex_private*>(scratch_private_part_);
  scratch_.known.sz = size;
  scratch_.known.context.abi_compat = context_.abi_compat;
  set_ops_(start_of(scratch_.known.context, size), table);
}

// Each call tells one bit of the slot's number.
Operations::Slot Operations::slot_of_ece_verb(const char* verb) {
  using Verb = int(ibv_qp*, ibv_ece*);
  Dl_info where{};
  if (dladdr(reinterpret_cast<void*>(&set_ops_), &where) == 0 || scratch_.known.sz == 0)
    return unknown;
  auto* const exported = reinterpret_cast<Verb*>(symbol_in(where.dli_fname, verb));
  if (exported == nullptr) return unknown;
  Verb* const answers[] = {[](ibv_qp*, ibv_ece*) { return 0; },
                           [](ibv_qp*, ibv_ece*) { return 1; }};
  const Scratch marked = scratch_;
  size_t found = 0;
  for (size_t bit = 1; bit < most_slots; bit *= 2) {
    const void* table[most_slots];
    for (size_t slot = 0; slot < most_slots; ++slot)
      table[slot] = reinterpret_cast<const void*>(answers[(slot & bit) != 0 ? 1 : 0]);
    fill_scratch(table);
    ibv_qp qp{.context = &scratch_.known.context};
    ibv_ece ece{.vendor_id = 1};
    if (exported(&qp, &ece) == 1) found |= bit;
  }
  scratch_ = marked;
  return Slot{found};
}

Operations::Slot Operations::slot_marked(const void* mark) const {
  size_t slot = 0;
  while (slot < most_slots && mark != &ours_[slot]) ++slot;
  return Slot{slot};
}

Operations::Slot Operations::only_slot_between(Slot before, Slot after) {
  const size_t slot = static_cast<size_t>(before) + 1;
  return after != unknown && after == Slot{slot + 1} ? Slot{slot} : unknown;
}

void Operations::put(Slot slot, const void* function) {
  if (slot == unknown || ours_[static_cast<size_t>(slot)] != nullptr) {
    as_expected_ = false;
  } else {
    ours_[static_cast<size_t>(slot)] = function;
  }
}

const void* Operations::stock_entry(Slot slot) {
  const void* function = slot != unknown ? stock_[static_cast<size_t>(slot)] : nullptr;
  if (function == nullptr) as_expected_ = false;
  return function;
}

bool Operations::install() {
  if (as_expected_) set_ops_(start_of(context_, extended_size(context_)), ours_);
  return as_expected_;
}

}  // namespace uroce::shim::provider
