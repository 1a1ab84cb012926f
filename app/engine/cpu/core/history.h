// One attention layer's keys and values, in 16 bits and in pages, so that growing copies nothing.
#pragma once

#include <span>
#include <vector>

#include "machine.h"
#include "memory.h"

namespace kflash {

constexpr int kPageSlots = 64;

struct HeadShape {
  int heads, key_size, value_size;
  bool operator==(const HeadShape&) const = default;
};

// Slot p holds position p of the history; the rows of a pass wait in the slots after it.
struct Pages {
  HeadShape shape;
  int value_stride;  // value_size in whole vectors
  int first;         // the pages before this one have left the window
  std::vector<Memory> memory;

  int end() const { return first + memory.size(); }
  size_t head_halves() const { return size_t(shape.key_size + value_stride) * kPageSlots; }
  size_t page_bytes() const { return shape.heads * head_halves() * sizeof(Half); }
  // [feature][slot], so that each SIMD lane scores one key.
  Half* keys(int page, int head) const {
    return reinterpret_cast<Half*>(memory[page - first].get()) + head * head_halves();
  }
  // [slot][feature]
  Half* values(int page, int head) const { return keys(page, head) + shape.key_size * kPageSlots; }
  Half* key_at(int slot, int head) const {
    return keys(slot / kPageSlots, head) + slot % kPageSlots;
  }
  Half* value_at(int slot, int head) const {
    return values(slot / kPageSlots, head) + slot % kPageSlots * value_stride;
  }
};

struct Move {
  int from, to;
};

// All that one pass needs, fixed when it is planned. Passes must run in the order of planning.
struct Pass {
  std::shared_ptr<const Pages> pages;
  std::vector<Move> moves;  // the previous commit, carried out before this pass writes
  int length, window;
  std::vector<int> parents;
};

// The bookkeeping. It runs ahead of the arithmetic, which MLX does later and on another thread.
class History {
 public:
  explicit History(int window) : window_(window) {}  // 0: no window

  Pass plan(const Isa& isa, const HeadShape& shape, std::vector<int> parents);
  void commit(std::span<const int> rows);
  void trim(int length);
  History clone() const;  // only once every planned pass has run

  int length() const { return length_; }
  size_t nbytes() const { return pages_ ? pages_->memory.size() * pages_->page_bytes() : 0; }

 private:
  int oldest_visible(int length) const { return window_ ? std::max(0, length - window_ + 1) : 0; }
  void keep_pages(int first, int slots);
  void add_page(Pages& pages) const;

  int window_, length_ = 0, waiting_ = 0;
  std::shared_ptr<const Pages> pages_;
  std::vector<Move> moves_;
};

}  // namespace kflash
