/* Shows that a library's registration cache is on, and that it learns when pages go: a buffer has
 * the same key twice, and another once its address is used again.
 *
 *   cache_check ucx|libfabric */
#include <malloc.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucp/api/ucp.h>

enum { SIZE = 1 << 20 };

static ucp_context_h ucx;
static struct fid_domain *domain;

static void expect(int holds, const char *what) {
  if (holds) return;
  printf("FAIL: %s\n", what);
  exit(1);
}

static void open_ucx(void) {
  const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA};
  expect(ucp_init(&params, NULL, &ucx) == UCS_OK, "ucp_init");
}

/* The packed key holds the rkey, so a digest of it will do. */
static uint64_t ucx_key(void *buffer) {
  const ucp_mem_map_params_t params = {
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
      .address = buffer,
      .length = SIZE};
  ucp_mem_h memory;
  void *packed;
  size_t length;
  expect(ucp_mem_map(ucx, &params, &memory) == UCS_OK, "ucp_mem_map");
  expect(ucp_rkey_pack(ucx, memory, &packed, &length) == UCS_OK, "ucp_rkey_pack");
  uint64_t digest = 0;
  for (size_t i = 0; i < length; ++i) digest = digest * 1000003 + ((uint8_t *)packed)[i];
  ucp_rkey_buffer_release(packed);
  ucp_mem_unmap(ucx, memory);
  return digest;
}

static void open_libfabric(void) {
  struct fi_info *hints = fi_allocinfo(), *info;
  struct fid_fabric *fabric;
  hints->fabric_attr->prov_name = strdup("verbs");
  hints->ep_attr->type = FI_EP_MSG;
  hints->caps = FI_RMA;
  hints->mode = ~0ULL;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  expect(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info) == 0, "fi_getinfo");
  expect(fi_fabric(info->fabric_attr, &fabric, NULL) == 0, "fi_fabric");
  expect(fi_domain(fabric, info, &domain, NULL) == 0, "fi_domain");
}

static uint64_t libfabric_key(void *buffer) {
  struct fid_mr *region;
  expect(fi_mr_reg(domain, buffer, SIZE, FI_REMOTE_WRITE, 0, 0, 0, &region, NULL) == 0, "fi_mr_reg");
  const uint64_t key = fi_mr_key(region);
  fi_close(&region->fid);
  return key;
}

static void *map(void *at, int flags) {
  return mmap(at, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

/* Each takes a buffer's pages away, and returns the buffer that it has there next. */
static void *by_munmap(void *buffer) {
  munmap(buffer, SIZE);
  return map(buffer, 0);
}

static void *by_madvise(void *buffer) {
  madvise(buffer, SIZE, MADV_DONTNEED);
  return buffer;
}

static void *by_mremap(void *buffer) {
  mremap(buffer, SIZE, 1024 * SIZE, MREMAP_MAYMOVE);
  return map(buffer, 0);
}

static void *by_free(void *buffer) {
  free(buffer);
  return malloc(SIZE);
}

static void check(uint64_t (*key_of)(void *), const char *way, void *buffer,
                  void *(*replace)(void *)) {
  const uintptr_t address = (uintptr_t)buffer;
  const uint64_t key = key_of(buffer);
  expect(key_of(buffer) == key, "the cache is off");
  buffer = replace(buffer);
  expect((uintptr_t)buffer == address, "the address was not used again");
  printf("%s: %s\n", way, key_of(buffer) != key ? "seen" : "missed");
}

int main(int argc, char **argv) {
  const int is_ucx = argc > 1 && strcmp(argv[1], "ucx") == 0;
  (is_ucx ? open_ucx : open_libfabric)();
  mallopt(M_MMAP_THRESHOLD, SIZE / 2);
  uint64_t (*key_of)(void *) = is_ucx ? ucx_key : libfabric_key;
  check(key_of, "munmap", map(NULL, 0), by_munmap);
  check(key_of, "madvise", map(NULL, 0), by_madvise);
  check(key_of, "mremap", map(NULL, 0), by_mremap);
  check(key_of, "free", malloc(SIZE), by_free);
  return 0;
}
