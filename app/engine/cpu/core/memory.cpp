#include "memory.h"

#include <sys/mman.h>

#include "machine.h"

namespace kflash {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr bool kSanitized = true;  // AddressSanitizer knows the bounds of heap blocks only
#else
constexpr bool kSanitized = false;
#endif

constexpr size_t kRegionBytes = size_t{256} << 20;

}  // namespace

Memory map_memory(size_t bytes) {
  if (kSanitized) return Memory(new char[bytes](), std::default_delete<char[]>());
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return Memory(static_cast<char*>(start), [bytes](char* start) { munmap(start, bytes); });
}

Memory map_huge_memory(size_t bytes) {
  const Memory whole = map_memory(bytes + kHugePageBytes);
  const auto start = round_up(reinterpret_cast<uintptr_t>(whole.get()), kHugePageBytes);
  madvise(reinterpret_cast<void*>(start), bytes, MADV_HUGEPAGE);
  return Memory(whole, reinterpret_cast<char*>(start));
}

Memory Arena::take(size_t bytes) {
  if (kSanitized) return map_memory(bytes);
  if (used_ + bytes > size_) {
    size_t size = std::max(bytes, kRegionBytes);
    region_ = map_huge_memory(size);
    size_ = size;
    used_ = 0;
  }
  Memory piece(region_, region_.get() + used_);
  used_ += round_up(bytes, kCacheLine);
  return piece;
}

}  // namespace kflash
