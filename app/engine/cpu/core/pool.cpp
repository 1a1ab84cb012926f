#include "pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <system_error>

namespace kflash {
namespace {

// Long enough to bridge the gap between two operations of one pass.
constexpr std::chrono::microseconds kSpin{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void Pool::Signal::wait_while(uint32_t seen) {
  if (value != seen) return;
  auto deadline = std::chrono::steady_clock::now() + kSpin;
  do {
    for (int i = 0; i < 32; ++i, relax()) {
      if (value != seen) return;
    }
    // The thread that we are waiting for may be waiting for this core.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  ++sleepers;
  while (value == seen) syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
  --sleepers;
}

void Pool::Signal::wake() {
  if (sleepers) syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

Pool::Pool(int threads) : shares_(threads) {
  try {
    for (int i = 1; i < threads; ++i) helpers_.emplace_back(&Pool::help, this, i);
  } catch (const std::system_error&) {
    // The system allows no more threads; those that we have take over the missing ones' shares.
  }
}

Pool::~Pool() {
  stopping_ = true;
  turn_.value += 2;
  turn_.wake();
  for (auto& helper : helpers_) helper.join();
}

void Pool::run(int count, const void* body, Call call) {
  if (count <= 1 || helpers_.empty()) {
    for (int item = 0; item < count; ++item) call(body, item);
    return;
  }
  std::lock_guard lock(one_loop_);
  body_ = body;
  call_ = call;
  for (int64_t thread = 0, all = threads(); thread < all; ++thread) {
    shares_[thread].next.store((count * thread + all - 1) / all, std::memory_order_relaxed);
    shares_[thread].end = (count * (thread + 1) + all - 1) / all;
  }
  ++turn_.value;
  turn_.wake();
  work(0);
  ++turn_.value;
  while (uint32_t inside = helping_.value) helping_.wait_while(inside);
  if (failed_) {
    failed_ = false;
    std::rethrow_exception(failure_);
  }
}

void Pool::help(int thread) {
  for (uint32_t seen = 0; !stopping_;) {
    turn_.wait_while(seen);
    seen = turn_.value;
    if (seen % 2 == 0) continue;
    ++helping_.value;
    if (turn_.value == seen) work(thread);
    if (--helping_.value == 0) helping_.wake();
  }
}

void Pool::work(int thread) {
  try {
    for (int i = 0; i < threads(); ++i) {
      Share& share = shares_[(thread + i) % threads()];
      for (int item; (item = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        call_(body_, item);
      }
    }
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

}  // namespace kflash
