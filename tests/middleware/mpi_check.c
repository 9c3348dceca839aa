// An MPI job of two or more ranks that checks every byte of its point-to-point, collective and
// one-sided operations.
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

// In words. They reach the short, the copied and the rendezvous protocols.
static const int sizes[] = {1, 100, 3001, 1 << 17};
enum { size_count = sizeof sizes / sizeof *sizes, most_words = 1 << 17, tickets = 5 };

static int rank, ranks, left, right;
static uint64_t sent[most_words], received[most_words];

// Differs for each rank, message and place, so that stale or misplaced data shows.
static uint64_t word_of(int owner, int words, int at) {
  return ((uint64_t)(owner + 1) << 48 | (uint64_t)words << 24 | (uint64_t)at) * 0x9e3779b97f4a7c15;
}

static void fill(int words) {
  for (int at = 0; at < words; ++at) sent[at] = word_of(rank, words, at);
}

static void expect(const char* what, int at, uint64_t actual, uint64_t expected) {
  if (actual == expected) return;
  fprintf(stderr, "rank %d, %s: word %d is %#" PRIx64 ", not %#" PRIx64 "\n", rank, what, at,
          actual, expected);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void expect_from(const char* what, const uint64_t* data, int owner, int words) {
  for (int at = 0; at < words; ++at) expect(what, at, data[at], word_of(owner, words, at));
}

static void passed(const char* what) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("ok %s\n", what);
  fflush(stdout);
}

static void exchange_with_every_rank(int words) {
  fill(words);
  for (int step = 1; step < ranks; ++step) {
    const int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;
    MPI_Sendrecv(sent, words, MPI_UINT64_T, to, step, received, words, MPI_UINT64_T, from, step,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect_from("MPI_Sendrecv", received, from, words);
  }
}

static void sum_over_ranks(int words) {
  fill(words);
  MPI_Allreduce(sent, received, words, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  for (int at = 0; at < words; ++at) {
    uint64_t sum = 0;
    for (int owner = 0; owner < ranks; ++owner) sum += word_of(owner, words, at);
    expect("MPI_Allreduce", at, received[at], sum);
  }
}

static void put_and_get(MPI_Win window, const uint64_t* exposed, int words) {
  fill(words);
  MPI_Win_fence(0, window);
  MPI_Put(sent, words, MPI_UINT64_T, right, 0, words, MPI_UINT64_T, window);
  MPI_Win_fence(0, window);
  expect_from("MPI_Put", exposed, left, words);
  MPI_Get(received, words, MPI_UINT64_T, left, 0, words, MPI_UINT64_T, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  expect_from("MPI_Get", received, (left + ranks - 1) % ranks, words);
}

// All ranks draw from a counter of rank 0's, and each number must be drawn exactly once.
static void draw_tickets(MPI_Win window, uint64_t* exposed) {
  const uint64_t one = 1;
  const int all = ranks * tickets;
  exposed[0] = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  for (int at = 0; at < all; ++at) sent[at] = 0;
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
  for (int round = 0; round < tickets; ++round) {
    uint64_t ticket = 0;
    MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, 0, 0, MPI_SUM, window);
    MPI_Win_flush(0, window);
    if (ticket < (uint64_t)all) ++sent[ticket];
  }
  MPI_Win_unlock(0, window);
  MPI_Allreduce(sent, received, all, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  for (int at = 0; at < all; ++at) expect("MPI_Fetch_and_op", at, received[at], 1);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  left = (rank + ranks - 1) % ranks;
  right = (rank + 1) % ranks;

  for (int size = 0; size < size_count; ++size) exchange_with_every_rank(sizes[size]);
  passed("point-to-point");
  for (int size = 0; size < size_count; ++size) sum_over_ranks(sizes[size]);
  passed("all-reduce");

  uint64_t* exposed = NULL;
  MPI_Win window;
  MPI_Win_allocate(sizeof sent, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
  for (int size = 0; size < size_count; ++size) put_and_get(window, exposed, sizes[size]);
  passed("put and get");
  draw_tickets(window, exposed);
  passed("fetch-and-add");
  MPI_Win_free(&window);
  return MPI_Finalize();
}
