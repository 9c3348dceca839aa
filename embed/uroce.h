/* liburoce: one RoCEv2 NIC with no I/O, thread or clock. Its caller gives it frames and the time.
 * docs/embedding.md is the reference.
 *
 * A function that fails returns -1 or NULL, and uroce_error() says why. Settings are words such as
 * "qpn=0x11 peer_ip=10.0.0.2", with the keys of the config. Times are in nanoseconds, from 0.
 * NICs share nothing, and each may be used by one thread at a time. */
#ifndef UROCE_H
#define UROCE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UROCE_MAX_FRAME 10240 /* The longest that it can be given. It sends none longer. */
#define UROCE_NEVER UINT64_MAX

struct uroce_nic;

const char* uroce_version(void);
/* Of the latest call that failed on this thread. */
const char* uroce_error(void);

struct uroce_nic* uroce_open(const char* settings);
void uroce_close(struct uroce_nic* nic);

/* Returns the region's rkey. */
int64_t uroce_add_mr(struct uroce_nic* nic, const char* settings);
/* Returns the QP's number. */
int uroce_add_qp(struct uroce_nic* nic, const char* settings);
/* Both drop the QP's work and its unread messages. A reset leaves it as it was added. */
int uroce_reset_qp(struct uroce_nic* nic, uint32_t qpn);
int uroce_remove_qp(struct uroce_nic* nic, uint32_t qpn);
int uroce_add_neighbour(struct uroce_nic* nic, const char* settings);
int uroce_add_fault(struct uroce_nic* nic, const char* settings);
int uroce_clear_faults(struct uroce_nic* nic);

/* Moves the time on, and runs each timer on the way at its own time. All other calls act at the
 * latest time given here. */
int uroce_advance(struct uroce_nic* nic, uint64_t now);
/* When it next acts by itself, or UROCE_NEVER. Any other call may change that. */
int uroce_deadline(struct uroce_nic* nic, uint64_t* deadline);

/* Frames are Ethernet's, with no preamble or FCS. */
int uroce_give_frame(struct uroce_nic* nic, const void* frame, uint32_t length);
/* Returns the length of the next frame to transmit, or 0 if there is none. `frame` then points to
 * it, until the next uroce_take_frame() on this NIC. */
int uroce_take_frame(struct uroce_nic* nic, const uint8_t** frame);

enum uroce_operation { UROCE_WRITE, UROCE_READ, UROCE_SEND, UROCE_FETCH_ADD, UROCE_COMPARE_SWAP };

struct uroce_work {
  uint64_t id;        /* It comes back in the completion. */
  uint32_t operation; /* An enum uroce_operation. */
  uint32_t rkey;      /* With addr, where it goes on the peer. */
  uint64_t addr;
  const void* data; /* Of a Write or a Send. It is copied. */
  uint32_t length;  /* Of that data, or of a Read. */
  uint32_t has_imm;
  uint32_t imm;
  uint64_t value; /* What an atomic adds, or swaps in. */
  uint64_t compare;
};

struct uroce_completion {
  uint64_t id;
  uint32_t status; /* As enum ibv_wc_status: 0 is success. */
  const char* status_name;
  const uint8_t* data; /* What was read or received. It lasts until this QP's next completion. */
  uint32_t length;     /* Of that data. */
  uint32_t has_imm;
  uint32_t imm;
  uint64_t value; /* What an atomic found. */
};

int uroce_post(struct uroce_nic* nic, uint32_t qpn, const struct uroce_work* work);
/* Each returns 1 if it filled `completion`, and 0 if there is none: of posted work, in order, and
 * of what came to a QP with recv=keep. */
int uroce_poll(struct uroce_nic* nic, uint32_t qpn, struct uroce_completion* completion);
int uroce_recv(struct uroce_nic* nic, uint32_t qpn, struct uroce_completion* completion);

/* The offset is from the start of one of this NIC's regions. */
int uroce_read_memory(struct uroce_nic* nic, uint32_t rkey, uint64_t offset, void* data,
                      uint64_t length);
int uroce_write_memory(struct uroce_nic* nic, uint32_t rkey, uint64_t offset, const void* data,
                       uint64_t length);

/* Why it refused, dropped or repeated something. The texts last until the next is taken. */
struct uroce_reason {
  uint64_t time;
  const char* id;       /* Stable, for programs to match. */
  const char* headline; /* Which packet, and what became of it. */
  const char* message;
  const char* fix; /* It may be empty. */
};

/* Returns 1 if it filled `reason` with the oldest that is unread, and 0 if there is none. */
int uroce_next_reason(struct uroce_nic* nic, struct uroce_reason* reason);
/* Returns a total of `uroce stats`, such as "retransmitted", or the count of a reason's id. */
int64_t uroce_count(struct uroce_nic* nic, const char* name);

enum uroce_conform_state {
  UROCE_CONFORM_RUNNING,
  UROCE_CONFORM_WANTS_RESET, /* Make the responder's QP new, then call uroce_conform_resume(). */
  UROCE_CONFORM_PASSED,
  UROCE_CONFORM_FAILED
};

/* Starts the conformance cases. Until they end, they have the wire in place of the NIC's QPs. */
int uroce_conform_start(struct uroce_nic* nic, const char* settings);
/* Returns an enum uroce_conform_state. While a reset is wanted, `psn` gets the PSN that the
 * responder is to expect. It may be NULL. */
int uroce_conform_state(struct uroce_nic* nic, uint32_t* psn);
int uroce_conform_resume(struct uroce_nic* nic);
/* Of a run that has ended. The format is "text", "json" or "junit". It lasts until the next. */
const char* uroce_conform_report(struct uroce_nic* nic, const char* format);

#ifdef __cplusplus
}
#endif

#endif
