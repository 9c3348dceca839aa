// all-reduce BYTES SECONDS: an MPI job that times MPI_Allreduce, and checks every sum on every
// rank. Rank 0 prints the result as one line of JSON.
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { batch = 20, most_words = 1 << 17 };

static int rank, ranks, words;
static uint64_t terms[most_words], sums[most_words];

// Differs for each round and place, so that stale or misplaced data shows.
static uint64_t unit(int round, int at) {
  return ((uint64_t)(round + 1) << 24 | (uint64_t)at) * 0x9e3779b97f4a7c15;
}

static void reduce(int round) {
  for (int at = 0; at < words; ++at) terms[at] = unit(round, at) * (uint64_t)(rank + 1);
  MPI_Allreduce(terms, sums, words, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  for (int at = 0; at < words; ++at) {
    const uint64_t expected = unit(round, at) * (uint64_t)(ranks * (ranks + 1) / 2);
    if (sums[at] == expected) continue;
    fprintf(stderr, "rank %d, round %d: sum %d is %#" PRIx64 ", not %#" PRIx64 "\n", rank, round,
            at, sums[at], expected);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

// Returns the number of rounds. Rank 0's clock says when to stop.
static int reduce_for(double seconds) {
  const double end = MPI_Wtime() + seconds;
  int rounds = 0;
  for (int goes_on = 1; goes_on;) {
    for (int step = 0; step < batch; ++step) reduce(rounds++);
    goes_on = MPI_Wtime() < end;
    MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  return rounds;
}

int main(int argc, char** argv) {
  words = argc == 3 ? atoi(argv[1]) / (int)sizeof *terms : 0;
  if (words < 1 || words > most_words) {
    fprintf(stderr, "usage: all-reduce BYTES SECONDS, with 8 to %zu bytes\n", sizeof terms);
    return 2;
  }
  const double seconds = atof(argv[2]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  reduce_for(seconds / 2);  // Connections are made on first use.
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  const int rounds = reduce_for(seconds);
  const double mean = (MPI_Wtime() - start) / rounds;
  if (rank == 0) printf("{\"rounds\": %d, \"mean_us\": %.1f}\n", rounds, mean * 1e6);
  return MPI_Finalize();
}
