// empty_polls plain|extended POLLS MICROSECONDS: polls an empty CQ, and computes between the polls.
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void compute(long microseconds) {
  const long end = nanoseconds() + microseconds * 1000;
  while (nanoseconds() < end) continue;
}

int main(int argc, char** argv) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (argc != 4 || !devices || !devices[0]) return 1;
  struct ibv_context* context = ibv_open_device(devices[0]);
  if (!context) return 2;
  struct ibv_cq_ex* cq = ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){.cqe = 8});
  if (!cq) return 3;

  const int extended = strcmp(argv[1], "extended") == 0;
  const long microseconds = atol(argv[3]);
  for (long left = atol(argv[2]); left > 0; --left) {
    struct ibv_wc completion;
    if (extended ? ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) != ENOENT
                 : ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1, &completion) != 0) {
      return 4;
    }
    if (microseconds > 0) compute(microseconds);
  }
  return 0;
}
