// Where weights, histories and temporaries live.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "../isa/isa.h"

namespace kflash {

using Memory = std::shared_ptr<char>;

// Zeroed, and given back to the system when freed.
Memory map_memory(size_t bytes);

// The same in huge pages, if the system grants them: long reads then wait less for address lookups.
constexpr int kHugePageBytes = 2 << 20;
Memory map_huge_memory(size_t bytes);

// Packs one model's matrices side by side, so that even small ones lie in huge pages.
class Arena {
 public:
  Memory take(size_t bytes);

 private:
  Memory region_;
  size_t used_ = 0, size_ = 0;
};

// An uninitialised buffer that only grows. Kept thread_local, it saves an allocation a call.
template <class T>
class Scratch {
 public:
  T* reserve(size_t count) {
    if (count > capacity_) {
      data_.reset(static_cast<T*>(::operator new(count * sizeof(T), kAlignment)));
      capacity_ = count;
    }
    return data_.get();
  }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  struct Free {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<T, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace kflash
