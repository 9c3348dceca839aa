// A disk for LD_PRELOAD that a test controls. Each msync() adds a line with its length to
// $DISK/asked, and then waits for the test to write an errno, or 0, to the FIFO $DISK/answer.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static FILE* open_in_disk(const char* name, const char* mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("DISK"), name);
  FILE* file = fopen(path, mode);
  if (file == NULL) abort();
  return file;
}

int msync(void* address, size_t length, int flags) {
  if ((flags & MS_SYNC) == 0) return (int)syscall(SYS_msync, address, length, flags);
  FILE* asked = open_in_disk("asked", "a");
  fprintf(asked, "%zu\n", length);
  fclose(asked);
  FILE* answer = open_in_disk("answer", "r");
  const int error = fgetc(answer);
  fclose(answer);
  if (error == 0) return (int)syscall(SYS_msync, address, length, flags);
  errno = error;
  return -1;
}
