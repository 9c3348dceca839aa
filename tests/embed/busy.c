/* Resets and closes NICs while work, held frames, an ARP inquiry and a conformance run are open. */
#include <assert.h>
#include <uroce.h>

static const char data[100000];

int main(void) {
  const struct uroce_work send = {.operation = UROCE_SEND, .data = data, .length = sizeof data};
  const struct uroce_work read = {.operation = UROCE_READ, .rkey = 1, .length = sizeof data};
  struct uroce_nic* nics[] = {uroce_open("ip=10.0.0.1 rate=1Gb/s"), uroce_open("ip=10.0.0.2")};
  struct uroce_nic *a = nics[0], *b = nics[1];
  assert(uroce_add_mr(b, "size=1MiB addr=0 rkey=1") == 1);
  assert(uroce_add_fault(a, "action=delay probability=5%") == 0);
  for (int qpn = 0x11; qpn <= 0x13; ++qpn) {
    assert(uroce_add_qp(a, "peer_ip=10.0.0.2") == qpn);
    assert(uroce_add_qp(b, "recv=keep recv_depth=2 recv_size=1MiB") == qpn);
    for (int i = 0; i < 9; ++i) assert(uroce_post(a, qpn, i % 2 ? &read : &send) == 0);
  }
  assert(uroce_post(a, uroce_add_qp(a, "peer_ip=10.0.0.9"), &send) == 0);

  for (int step = 0; step < 400; ++step) {
    const uint8_t* frame;
    const int side = step % 2;
    assert(uroce_advance(nics[side], step * 10000ULL) == 0);
    for (int length; (length = uroce_take_frame(nics[side], &frame)) > 0;)
      assert(uroce_give_frame(nics[!side], frame, length) == 0);
    if (step == 100) assert(uroce_reset_qp(a, 0x11) == 0 && uroce_remove_qp(b, 0x12) == 0);
  }
  assert(uroce_count(b, "rx_packets") > 100);
  assert(uroce_conform_start(b, "peer=10.0.0.1 cm_port=1 addr=0 rkey=1 length=4096") == 0);
  uroce_close(a);
  uroce_close(b);
}
