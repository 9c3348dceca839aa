// The calls that librdmacm has from rdma-core 60 on. It prints what each gives.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

static uint64_t print_event(struct rdma_event_channel* channel) {
  struct rdma_cm_event* event;
  if (rdma_get_cm_event(channel, &event) != 0) return 0;
  const int is_users = event->event == RDMA_CM_EVENT_USER;  // librdmacm has no name for it.
  printf("%s %d\n", is_users ? "RDMA_CM_EVENT_USER" : rdma_event_str(event->event), event->status);
  const uint64_t argument = event->param.arg;
  rdma_ack_cm_event(event);
  return argument;
}

int main(int argc, char** argv) {
  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct rdma_cm_id* id;
  if (argc != 2 || channel == NULL || rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0)
    return 1;
  struct rdma_addrinfo hints = {.ai_flags = RAI_DNS, .ai_port_space = RDMA_PS_TCP}, *found;
  if (rdma_resolve_addrinfo(id, argv[1], "7471", &hints) != 0) return 2;
  print_event(channel);
  if (rdma_query_addrinfo(id, &found) != 0) return 3;
  const struct sockaddr_in* peer = (const struct sockaddr_in*)found->ai_dst_addr;
  printf("%s port %d\n", inet_ntoa(peer->sin_addr), ntohs(peer->sin_port));
  if (rdma_resolve_addr(id, NULL, found->ai_dst_addr, 2000) != 0) return 4;
  print_event(channel);
  rdma_freeaddrinfo(found);
  if (rdma_write_cm_event(id, RDMA_CM_EVENT_USER, 5, 77) != 0) return 5;
  printf("argument %d\n", (int)print_event(channel));
  hints.ai_flags = RAI_SA;
  return rdma_resolve_addrinfo(id, NULL, "service", &hints) == 0 ? 6 : 0;
}
