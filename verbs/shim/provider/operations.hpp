// libibverbs' private table of a context's operations. Its order changes between releases with no
// new ABI number, so it is learnt from libibverbs itself. Nothing here knows what a verb does.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstddef>

namespace uroce::shim::provider {

// libibverbs' verbs_set_ops(). It takes the entries of a table that are not null.
using SetOps = void(void* extended_context, const void* const* table);

// Searches a loaded library and those that it needs.
void* symbol_in(const char* path, const char* name);

// The context within what verbs_set_ops() is given, or null.
ibv_context* context_within(void* extended_context);

// A function of the stock provider, kept for the one of ours that stands in front of it. A process
// has one such provider, so every context stores the same value.
template <class Function>
class Stock {
 public:
  void keep(Function* function) { function_.store(function, std::memory_order_relaxed); }

  template <class... Arguments>
  auto operator()(Arguments... arguments) const {
    return function_.load(std::memory_order_relaxed)(arguments...);
  }

 private:
  std::atomic<Function*> function_ = nullptr;
};

class Operations {
 public:
  enum class Slot : size_t {};

  // `stock` is the table that the provider has just given to `context`.
  Operations(SetOps& set_ops, ibv_context& context, const void* const* stock);
  Operations(const Operations&) = delete;

  // The slot that libibverbs copies to this public field.
  template <class Field>
  Slot slot(Field ibv_context_ops::*field) const {
    return slot_marked(reinterpret_cast<const void*>(scratch_.known.context.ops.*field));
  }
  template <class Field>
  Slot slot(Field verbs_context::*field) const {
    return slot_marked(reinterpret_cast<const void*>(scratch_.known.*field));
  }
  // For a verb that has no public field: the table is in alphabetical order.
  static Slot only_slot_between(Slot before, Slot after);

  // For one that has neither: the slot whose result libibverbs' exported `verb(qp, ece)` returns.
  Slot slot_of_ece_verb(const char* verb);

  // Puts `ours` in a slot, whether or not the provider has that verb.
  template <class Function>
  void supply(Slot slot, Function& ours) {
    put(slot, reinterpret_cast<const void*>(&ours));
  }
  // The same for a verb that the provider must have, as `ours` calls it through `stock`.
  template <class Function>
  void wrap(Slot slot, Function& ours, Stock<Function>& stock) {
    supply(slot, ours);
    borrow(slot, stock);
  }
  template <class Function>
  void borrow(Slot slot, Stock<Function>& stock) {
    stock.keep(reinterpret_cast<Function*>(const_cast<void*>(stock_entry(slot))));
  }

  // Gives the context all of our verbs, or none if any slot was not as expected.
  [[nodiscard]] bool install();

 private:
  static constexpr size_t most_slots = 256;  // rdma-core 64 has fewer than 100.
  static constexpr Slot unknown{most_slots};

  // A newer libibverbs has more fields in front of those that our header knows.
  struct Scratch {
    void* newer[most_slots];
    verbs_context known;
  };

  void fill_scratch(const void* const* table);
  Slot slot_marked(const void* mark) const;
  void put(Slot slot, const void* function);
  const void* stock_entry(Slot slot);

  SetOps& set_ops_;
  ibv_context& context_;
  const void* const* stock_;
  Scratch scratch_{};
  void* scratch_private_part_[2 * most_slots] = {};
  const void* ours_[most_slots] = {};
  bool as_expected_ = true;
};

}  // namespace uroce::shim::provider
