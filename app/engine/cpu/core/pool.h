// Threads that share out a loop.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "../isa/isa.h"

namespace kflash {

// Each thread walks its own run of the items, which keeps its memory reads sequential, and then
// takes what is left of the others'. The caller never waits for a helper that has not started,
// so a busy machine slows a loop down but cannot stall it.
class Pool {
 public:
  explicit Pool(int threads);
  ~Pool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls body(0) to body(count - 1), in any order, and returns when all have finished.
  template <class Body>
  void each(int count, const Body& body) {
    run(count, &body, [](const void* body, int item) { (*static_cast<const Body*>(body))(item); });
  }

 private:
  using Call = void (*)(const void*, int);

  struct alignas(kCacheLine) Share {
    std::atomic<int> next;
    int end;
  };

  // A number that threads can wait on: spinning briefly, then asleep.
  struct alignas(kCacheLine) Signal {
    std::atomic<uint32_t> value{0}, sleepers{0};
    void wait_while(uint32_t seen);
    void wake();
  };

  void run(int count, const void* body, Call call);
  void help(int thread);
  void work(int thread);

  Signal turn_;     // odd while a loop is open to helpers
  Signal helping_;  // helpers inside the loop
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::vector<Share> shares_;
  std::vector<std::thread> helpers_;
  std::atomic<bool> stopping_{false}, failed_{false};
  std::exception_ptr failure_;
  alignas(kCacheLine) std::mutex one_loop_;
};

}  // namespace kflash
