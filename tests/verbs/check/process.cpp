// Contexts, forks, duplicated descriptors and threads.
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/verbs/check/child.hpp"
#include "tests/verbs/check/link.hpp"

namespace check {
namespace {

void two_contexts_can_connect() {
  const Device first, second;
  End from(first, {}), to(second, {});
  from.connect(to.qp->qp_num);
  to.connect(from.qp->qp_num);
  Region source(first.pd, 9000);
  const Region target(second.pd, 9000);
  source.fill();
  post(from.qp, aimed(request(IBV_WR_RDMA_WRITE, source.whole()), target));
  expect_completion(from.sends);
  target.expect_only(0, source.bytes);
}

void rkey_is_useless_in_another_context() {
  const Device first, second;
  const Region foreign(first.pd, 64);
  Region own(second.pd, 64);
  own.fill();
  Link(second).run(aimed(request(IBV_WR_RDMA_WRITE, own.whole()), foreign), IBV_WC_REM_ACCESS_ERR);
  foreign.expect_untouched();
}

void lkey_is_useless_in_another_context() {
  const Device first, second;
  Region foreign(first.pd, 64);
  const Region own(second.pd, 64);
  foreign.fill();
  Link(second).run(aimed(request(IBV_WR_RDMA_WRITE, foreign.whole()), own), IBV_WC_LOC_PROT_ERR);
  own.expect_untouched();
}

void forked_child_opens_its_own_context() {
  const Device device;
  Link link(device);
  link.expect_working();
  Child([] {
    const Device own;
    Link(own).expect_working();
  }).expect_success();
  link.expect_working();
}

void dup_of_cmd_fd_is_the_device() {
  const Device device;
  int& fd = device.context->cmd_fd;
  must(close(dup(fd)), "closing a duplicate");
  Link(device).expect_working();

  struct stat original {
  }, duplicate{};
  must(fstat(fd, &original), "fstat");
  const int copy = dup(fd);
  must(fstat(copy, &duplicate), "fstat of the duplicate");
  must(close(fd), "closing the original");
  fd = copy;
  expect(S_ISCHR(duplicate.st_mode), "the duplicate is not a character device");
  expect_eq(duplicate.st_rdev, original.st_rdev, "the duplicate's st_rdev");
  Link(device).expect_working();
}

constexpr size_t thread_count = 4;

void in_threads(const std::function<void(size_t)>& body) {
  std::vector<std::string> failures(thread_count);
  {
    std::vector<std::jthread> threads(thread_count);
    for (size_t i = 0; i < thread_count; ++i) {
      threads[i] = std::jthread([&, i] {
        try {
          body(i);
        } catch (const std::exception& error) {
          failures[i] = error.what();
        }
      });
    }
  }
  for (const std::string& failure : failures) expect(failure.empty(), failure.c_str());
}

void threads_make_and_use_their_own_qps() {
  const Device device;
  in_threads([&](size_t) {
    for (int i = 0; i < 10; ++i) {
      Link link(device);
      for (int j = 0; j < 10; ++j) link.expect_working();
    }
  });
}

void threads_open_their_own_contexts() {
  in_threads([](size_t) {
    for (int i = 0; i < 5; ++i) {
      const Device device;
      Link(device).expect_working();
    }
  });
}

// Any thread may poll any completion. Each Fetch&Add must see a count of its own.
void threads_share_one_qp_and_cq() {
  constexpr size_t each = 500, total = each * thread_count, burst = 10;
  const Device device;
  Link link(device);
  Region words(device.pd, 8 * (total + 1));
  words.set_word(8 * total, 0);
  std::vector<std::atomic<int>> completions(total);
  const auto reap_until = [&](size_t id) {
    ibv_wc wc{};
    while (ibv_poll_cq(link.sender.sends, 1, &wc) == 1) {
      expect_eq(wc.status, IBV_WC_SUCCESS, "the status");
      ++completions.at(wc.wr_id);
    }
    return completions[id] != 0;
  };
  in_threads([&](size_t thread) {
    for (size_t id = thread * each; id < (thread + 1) * each; ++id) {
      const ibv_sge sge = words.sge(8 * id, 8);
      ibv_send_wr wr = aimed(request(IBV_WR_ATOMIC_FETCH_AND_ADD, sge, id), words, 8 * total);
      wr.wr.atomic.compare_add = 1;
      link.send(wr);
      if (id % burst != burst - 1) continue;
      expect(wait_until([&] { return reap_until(id); }), "no completion came");
    }
  });
  std::vector<int> seen(total);
  for (size_t id = 0; id < total; ++id) {
    expect_eq(completions[id], 1, "a request's number of completions");
    expect_eq(++seen.at(words.word(8 * id)), 1, "the number of requests that saw one count");
  }
  expect_eq(words.word(8 * total), total, "the final count");
}

}  // namespace

Cases process_cases() {
  return {
      {"context_pair", two_contexts_can_connect},
      {"context_foreign_rkey", rkey_is_useless_in_another_context},
      {"context_foreign_lkey", lkey_is_useless_in_another_context,
       "rxe reports a bad lkey as a QP operation error"},
      {"context_fork", forked_child_opens_its_own_context},
      {"context_dup", dup_of_cmd_fd_is_the_device},
      {"threads_own_qps", threads_make_and_use_their_own_qps},
      {"threads_own_contexts", threads_open_their_own_contexts},
      {"threads_shared_qp", threads_share_one_qp_and_cq},
  };
}

}  // namespace check
