// A libibverbs of some future release (with LIBRARY), and a provider for it. Its context has grown,
// and its table has other verbs at other places than any real one.
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

struct table {
  void* others[100];
  void* create_cq;
#ifdef UNKNOWN_ORDER
  void* create_cq_doorbell;
#endif
  void *create_cq_ex, *create_flow, *create_qp_ex, *destroy_qp, *modify_qp, *poll_cq;
};

struct context {
  void* newer[20];
  struct verbs_context known;
};

void verbs_set_ops(struct context* context, const struct table* table);

#ifdef LIBRARY

void verbs_set_ops(struct context* context, const struct table* table) {
  struct verbs_context* known = &context->known;
  struct table* own = (struct table*)known->priv;
  if (table->create_cq) known->context.ops._compat_create_cq = own->create_cq = table->create_cq;
  if (table->create_cq_ex) own->create_cq_ex = table->create_cq_ex;
  if (table->create_flow) known->ibv_create_flow = own->create_flow = table->create_flow;
  if (table->create_qp_ex) known->create_qp_ex = own->create_qp_ex = table->create_qp_ex;
  if (table->destroy_qp)
    known->context.ops._compat_destroy_qp = own->destroy_qp = table->destroy_qp;
  if (table->modify_qp) known->context.ops._compat_modify_qp = own->modify_qp = table->modify_qp;
  if (table->poll_cq) known->context.ops.poll_cq = own->poll_cq = table->poll_cq;
}

#else

static char verb;
static const struct table stock = {.create_cq = &verb,
                                   .create_cq_ex = &verb,
                                   .create_flow = &verb,
                                   .create_qp_ex = &verb,
                                   .destroy_qp = &verb,
                                   .modify_qp = &verb,
                                   .poll_cq = &verb};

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
  } else if (own.create_cq_ex != &verb && own.destroy_qp != &verb && own.create_flow == &verb) {
    puts("replaced");
  }
  return 0;
}

#endif
