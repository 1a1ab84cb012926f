#include "history.h"

#include <cstring>
#include <utility>

namespace kflash {
namespace {

// Positions kept behind a window, so that a short trim still works.
constexpr int kWindowSlack = 256;

}  // namespace

Pass History::plan(const Isa& isa, const HeadShape& shape, std::vector<int> parents) {
  require_tree(parents);
  if (!pages_) {
    pages_ = std::make_shared<Pages>(Pages{shape, round_up(shape.value_size, isa.lanes), 0, {}});
  }
  require(shape == pages_->shape, "the keys and values differ in shape from the history");
  waiting_ = parents.size();
  int oldest = std::max(0, oldest_visible(length_) - kWindowSlack);
  if (!moves_.empty()) oldest = std::min(oldest, moves_.front().to);
  keep_pages(std::max(pages_->first, oldest / kPageSlots), length_ + waiting_);
  return {pages_, std::exchange(moves_, {}), length_, window_, std::move(parents)};
}

void History::commit(std::span<const int> rows) {
  int previous = -1;
  for (int row : rows) {
    require(std::exchange(previous, row) < row && row < waiting_, "not a path of waiting rows");
  }
  for (int depth = 0; depth < std::ssize(rows); ++depth) {
    if (rows[depth] != depth) moves_.push_back({length_ + rows[depth], length_ + depth});
  }
  length_ += rows.size();
  waiting_ = 0;
}

void History::trim(int length) {
  require(0 <= length && length <= length_, "cannot trim to a position outside the history");
  if (!pages_) return;
  const int first = length ? pages_->first : 0;
  require(oldest_visible(length) >= first * kPageSlots, "the window has dropped that position");
  std::erase_if(moves_, [&](const Move& move) { return move.to >= length; });
  length_ = length;
  waiting_ = 0;
  length ? keep_pages(first, length) : pages_.reset();
}

History History::clone() const {
  History twin = *this;
  if (!pages_) return twin;
  auto pages = std::make_shared<Pages>(*pages_);
  pages->memory.clear();
  for (const Memory& original : pages_->memory) {
    add_page(*pages);
    std::memcpy(pages->memory.back().get(), original.get(), pages->page_bytes());
  }
  twin.pages_ = pages;
  return twin;
}

// Planned passes still hold the old table, so a change makes a new one.
void History::keep_pages(int first, int slots) {
  if (!moves_.empty()) slots = std::max(slots, moves_.back().from + 1);
  const int end = ceil_div(slots, kPageSlots), spare = pages_->end() - end;
  if (first == pages_->first && (spare == 0 || spare == 1)) return;
  auto pages = std::make_shared<Pages>(Pages{pages_->shape, pages_->value_stride, first, {}});
  for (int page = first; page < end; ++page) {
    if (page < pages_->end()) {
      pages->memory.push_back(pages_->memory[page - pages_->first]);
    } else {
      add_page(*pages);
    }
  }
  pages_ = pages;
}

// Neighbouring pages share a slab. A huge one is resident all at once, so only a history that has
// filled a slab and will keep growing gets them.
void History::add_page(Pages& pages) const {
  const size_t bytes = pages.page_bytes();
  const int per_slab = (kHugePageBytes + bytes - 1) / bytes, page = pages.end();
  if (page % per_slab && !pages.memory.empty()) {
    const Memory previous = pages.memory.back();
    pages.memory.emplace_back(previous, previous.get() + bytes);
  } else {
    pages.memory.push_back((page && !window_ ? map_huge_memory : map_memory)(per_slab * bytes));
  }
}

}  // namespace kflash
