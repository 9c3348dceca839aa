// Closes an rxm endpoint that has a message's completion waiting in its verbs CQ. rxm destroys the
// QP, frees what it kept for it, and then handles whatever is still in the CQ.
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) must(call, #call)

static void must(long result, const char* call) {
  if (result == 0) return;
  printf("%s: %s\n", call, fi_strerror((int)-result));
  exit(1);
}

struct end {
  struct fid_cq* cq;
  struct fid_ep* ep;
};

static struct end open_end(struct fid_domain* domain, struct fi_info* info, struct fid_av* av) {
  struct end end;
  struct fi_cq_attr attributes = {.size = 16, .format = FI_CQ_FORMAT_CONTEXT};
  MUST(fi_cq_open(domain, &attributes, &end.cq, NULL));
  MUST(fi_endpoint(domain, info, &end.ep, NULL));
  MUST(fi_ep_bind(end.ep, &av->fid, 0));
  MUST(fi_ep_bind(end.ep, &end.cq->fid, FI_TRANSMIT | FI_RECV));
  MUST(fi_enable(end.ep));
  return end;
}

// Reading a CQ is also what makes its endpoint progress.
static int completed(struct end end, size_t count) {
  struct fi_cq_entry entry;
  const long result = fi_cq_read(end.cq, &entry, count);
  if (result < 0 && result != -FI_EAGAIN) must(result, "fi_cq_read");
  sched_yield();
  return result > 0;
}

int main(void) {
  struct fi_info *hints = fi_allocinfo(), *info;
  hints->caps = FI_MSG;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
  MUST(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info));
  struct fid_fabric* fabric;
  struct fid_domain* domain;
  struct fid_av* av;
  MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
  MUST(fi_domain(fabric, info, &domain, NULL));
  MUST(fi_av_open(domain, &(struct fi_av_attr){.count = 2}, &av, NULL));
  const struct end sender = open_end(domain, info, av), receiver = open_end(domain, info, av);
  char name[128], bytes[8] = "a letter";
  size_t length = sizeof name;
  fi_addr_t address;
  MUST(fi_getname(&receiver.ep->fid, name, &length));
  MUST(fi_av_insert(av, name, 1, &address, 0, NULL) - 1);

  // The first message makes the connection. The receiver does not look for the second.
  for (int message = 0; message < 2; ++message) {
    MUST(fi_recv(receiver.ep, bytes, sizeof bytes, NULL, FI_ADDR_UNSPEC, NULL));
    long result;
    while ((result = fi_send(sender.ep, bytes, sizeof bytes, NULL, address, NULL)) == -FI_EAGAIN) {
      completed(sender, 0);
      completed(receiver, 0);
    }
    MUST(result);
    while (message == 0 && !completed(receiver, 1)) completed(sender, 0);
    while (!completed(sender, 1)) continue;
  }
  MUST(fi_close(&receiver.ep->fid));
  MUST(fi_close(&sender.ep->fid));
  puts("closed");
  return 0;
}
