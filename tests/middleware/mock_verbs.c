// A libibverbs of some future release (with LIBRARY), and a provider for it. Its context has grown,
// and its table has other verbs at other places than any real one.
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#ifdef UNKNOWN_ORDER
#define INTRUDER(hidden) hidden(create_cq_doorbell)
#else
#define INTRUDER(hidden)
#endif

// Each verb is copied to a public field of its name, to one with "_compat_" in front, or nowhere.
// clang-format off
#define VERBS(extended, plain, compat, hidden)                                                    \
  extended(advise_mr) extended(alloc_dm) extended(alloc_null_mr) extended(alloc_parent_domain)    \
  extended(alloc_td) plain(bind_mw) extended(close_xrcd)                                          \
  compat(create_cq) INTRUDER(hidden) hidden(create_cq_ex)                                         \
  extended(ibv_create_flow) compat(create_qp) extended(create_qp_ex) compat(create_srq)           \
  extended(create_srq_ex) extended(dealloc_td) compat(dereg_mr) compat(destroy_cq)                \
  compat(destroy_qp) compat(destroy_srq) extended(free_dm) extended(get_srq_num)                  \
  compat(modify_qp) extended(modify_qp_rate_limit) extended(open_qp) extended(open_xrcd)          \
  plain(poll_cq) plain(post_send) extended(query_device_ex) hidden(query_ece) compat(query_qp)    \
  hidden(query_qp_data_in_order) extended(query_rt_values) extended(reg_dm_mr) compat(rereg_mr)   \
  hidden(set_ece)
// clang-format on

#define SLOT(name) void* name;
struct table {
  void* others[100];
  VERBS(SLOT, SLOT, SLOT, SLOT)
};

struct context {
  void* newer[20];
  struct verbs_context known;
};

void verbs_set_ops(struct context* context, const struct table* table);

#ifdef LIBRARY

#define HIDDEN(name) \
  if (table->name) own->name = table->name;
#define PUBLIC(name, field) \
  if (table->name) known->field = own->name = table->name;
#define EXTENDED(name) PUBLIC(name, name)
#define PLAIN(name) PUBLIC(name, context.ops.name)
#define COMPAT(name) PUBLIC(name, context.ops._compat_##name)

void verbs_set_ops(struct context* context, const struct table* table) {
  struct verbs_context* known = &context->known;
  struct table* own = (struct table*)known->priv;
  VERBS(EXTENDED, PLAIN, COMPAT, HIDDEN)
}

typedef int ece_verb(struct ibv_qp*, struct ibv_ece*);

static const struct table* table_of(const struct ibv_qp* qp) {
  return (const struct table*)verbs_get_ctx(qp->context)->priv;
}

int ibv_query_ece(struct ibv_qp* qp, struct ibv_ece* ece) {
  return ((ece_verb*)table_of(qp)->query_ece)(qp, ece);
}

int ibv_set_ece(struct ibv_qp* qp, struct ibv_ece* ece) {
  return ((ece_verb*)table_of(qp)->set_ece)(qp, ece);
}

#else

static char verb;
#define STOCK(name) .name = &verb,
static const struct table stock = {VERBS(STOCK, STOCK, STOCK, STOCK)};

// Prints what has become of the provider's verbs.
int open_context(const char* device) {
  struct table own = {0};
  struct context context = {.known = {.priv = (void*)&own, .sz = sizeof context}};
  context.known.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  context.known.context.cmd_fd = open(device, O_RDWR);
  if (context.known.context.cmd_fd < 0) return 1;
  verbs_set_ops(&context, &stock);
  if (memcmp(&own, &stock, sizeof own) == 0) {
    puts("left alone");
  } else if (own.create_cq_ex != &verb && own.destroy_qp != &verb && own.set_ece != &verb &&
             own.ibv_create_flow == &verb) {
    puts("replaced");
  }
  return 0;
}

#endif
