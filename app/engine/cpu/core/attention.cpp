#include "attention.h"

#include <limits>

namespace kflash {
namespace {

constexpr int kMostQueries = 36;  // in one reading of the history; their scores stay in cache
constexpr int kRowsAhead = 4;     // a head's rows lie too far apart for the CPU to foresee

const char* bytes(const Half* data) { return reinterpret_cast<const char*>(data); }

// The queries of one key head that share a reading of its history, numbered row by row.
struct Bundle {
  int head, first, count;
  int begin, end;  // the slots that any of them can see
  int origin;      // the slot of each query's first score
  size_t stride;
  float* scores;
};

class Attender {
 public:
  Attender(const Isa& isa, const Pass& pass, const Attention& attention)
      : isa_(isa),
        pass_(pass),
        pages_(*pass.pages),
        attention_(attention),
        sharing_(attention.query_heads / pages_.shape.heads),
        depths_(pass.parents.size()) {
    for (size_t row = 1; row < depths_.size(); ++row) depths_[row] = depths_[pass.parents[row]] + 1;
    is_chain_ = depths_.back() + 1 == std::ssize(depths_);
  }

  int queries_per_head() const { return (depths_.size() - attention_.silent_rows) * sharing_; }

  void write(int head) const {
    thread_local Scratch<float> floats;
    thread_local Scratch<Half> halves;
    const auto [heads, key_size, value_size] = pages_.shape;
    for (auto [from, to] : pass_.moves) {
      write_key(pages_.key_at(from, head), kPageSlots, to, head);
      std::copy_n(pages_.value_at(from, head), value_size, pages_.value_at(to, head));
    }
    float* features = floats.reserve(std::max(key_size, value_size));
    Half* key = halves.reserve(key_size);
    for (int row = 0; row < std::ssize(depths_); ++row) {
      attention_.keys.prefetch(head, row + kRowsAhead);
      attention_.values.prefetch(head, row + kRowsAhead);
      attention_.keys.read(head, row, features);
      isa_.narrow(features, key_size, key);
      write_key(key, 1, pass_.length + row, head);
      attention_.values.read(head, row, features);
      isa_.narrow(features, value_size, pages_.value_at(pass_.length + row, head));
    }
  }

  void attend(int head, int first, int count) const {
    thread_local Scratch<float> scores, mixes;
    Bundle bundle = bundle_of(head, first, count);
    bundle.scores = scores.reserve(count * bundle.stride);
    score(bundle);
    float factors[kMostQueries];
    for (int i = 0; i < count; ++i) factors[i] = weigh(bundle, i);
    float* mixed = mixes.reserve(count * pages_.value_stride);
    mix(bundle, mixed);
    const int size = pages_.shape.value_size;
    for (int i = 0; i < count; ++i, mixed += pages_.value_stride) {
      size_t index = size_t(query_row(bundle, i)) * attention_.query_heads + head_of(bundle, i);
      std::transform(mixed, mixed + size, attention_.out + index * size,
                     [factor = factors[i]](float x) { return x * factor; });
    }
  }

 private:
  int query_row(const Bundle& bundle, int i) const { return (bundle.first + i) / sharing_; }
  int row_of(const Bundle& bundle, int i) const {
    return attention_.silent_rows + query_row(bundle, i);
  }
  int last_visible(int row) const { return attention_.sees_ahead ? depths_.size() - 1 : row; }
  int head_of(const Bundle& bundle, int i) const {
    return bundle.head * sharing_ + (bundle.first + i) % sharing_;
  }
  int oldest_visible(int row) const {
    return pass_.window ? std::max(0, pass_.length + depths_[row] - pass_.window + 1) : 0;
  }

  // The slots of the row's ancestors and its own, by depth. Valid until the next call.
  const int* path_slots(int row) const {
    thread_local Scratch<int> path;
    int* slots = path.reserve(depths_[row] + 1);
    for (; row >= 0; row = pass_.parents[row]) slots[depths_[row]] = pass_.length + row;
    return slots;
  }

  void write_key(const Half* key, int stride, int slot, int head) const {
    Half* to = pages_.key_at(slot, head);
    for (int i = 0; i < pages_.shape.key_size; ++i) to[i * kPageSlots] = key[i * stride];
  }

  Bundle bundle_of(int head, int first, int count) const {
    const int skipped = attention_.silent_rows;
    const int begin = oldest_visible(is_chain_ ? skipped + first / sharing_ : 0);
    const int end = pass_.length + last_visible(skipped + (first + count - 1) / sharing_) + 1;
    const int origin = begin / kPageSlots * kPageSlots;
    // The odd extra line keeps the queries' scores out of each other's cache sets.
    const size_t stride = round_up(end - origin, kPageSlots) + kCacheLine / sizeof(float);
    return {head, first, count, begin, end, origin, stride, nullptr};
  }

  void score(const Bundle& bundle) const {
    thread_local Scratch<float> scaled;
    const int size = pages_.shape.key_size, last = (bundle.end - 1) / kPageSlots;
    float* queries = scaled.reserve(bundle.count * size);
    for (int i = 0; i < bundle.count; ++i) {
      attention_.queries.prefetch(head_of(bundle, i), query_row(bundle, i) + kRowsAhead);
      attention_.queries.read(head_of(bundle, i), query_row(bundle, i), queries + i * size);
    }
    std::transform(queries, queries + bundle.count * size, queries,
                   [scale = attention_.scale](float x) { return x * scale; });
    for (int first = bundle.origin / kPageSlots, page = first; page <= last; ++page) {
      const char* keys = bytes(pages_.keys(page, bundle.head));
      const char* next = bytes(page < last ? pages_.keys(page + 1, bundle.head)
                                           : pages_.values(first, bundle.head));
      isa_.float_product({queries, size_t(size), keys, Float::f16, bundle.count, size, kPageSlots,
                          bundle.scores + (page - first) * kPageSlots, bundle.stride, false, next});
    }
  }

  // Turns one query's scores by slot into weights by position; returns what normalises them.
  float weigh(const Bundle& bundle, int i) const {
    const int row = row_of(bundle, i), anchor = pass_.length - bundle.origin;
    float* scores = bundle.scores + i * bundle.stride;
    if (!is_chain_) {
      const int* slots = path_slots(row);
      for (int depth = 0; depth <= depths_[row]; ++depth) {
        scores[anchor + depth] = scores[slots[depth] - bundle.origin];
      }
    }
    const int begin = oldest_visible(row) - bundle.origin,
              end = anchor + depths_[last_visible(row)] + 1;
    std::fill(scores, scores + begin, 0.f);
    std::fill(scores + end, scores + (bundle.end - bundle.origin), 0.f);
    const float sink = attention_.sinks ? attention_.sinks[head_of(bundle, i)]
                                        : -std::numeric_limits<float>::infinity();
    return isa_.softmax(scores, begin, end, sink);
  }

  void mix(const Bundle& bundle, float* mixed) const {
    const int width = pages_.value_stride;
    auto add = [&](int query, int queries, int position, int slot, int slots, const Half* next) {
      const char* values = bytes(pages_.value_at(slot, bundle.head));
      isa_.float_product({bundle.scores + query * bundle.stride + (position - bundle.origin),
                          bundle.stride, values, Float::f16, queries, slots, width,
                          mixed + query * width, size_t(width), true, bytes(next)});
    };
    std::fill_n(mixed, bundle.count * width, 0.f);
    // Up to here a slot is the same position for every query.
    const int shared = is_chain_ ? bundle.end : pass_.length;
    const int next_head = (bundle.head + 1) % pages_.shape.heads;
    for (int slot = bundle.begin, next; slot < shared; slot = next) {
      next = std::min(shared, round_up(slot + 1, kPageSlots));
      // After the last page comes, most likely, the next head.
      const Half* ahead = next < shared ? pages_.value_at(next, bundle.head)
                                        : pages_.keys(bundle.origin / kPageSlots, next_head);
      add(0, bundle.count, slot, slot, next - slot, ahead);
    }
    for (int i = 0; i < bundle.count && !is_chain_; ++i) {
      const int row = row_of(bundle, i), *slots = path_slots(row);
      for (int depth = 0; depth <= depths_[row]; ++depth) {
        add(i, 1, pass_.length + depth, slots[depth], 1,
            pages_.value_at(slots[depth], bundle.head));
      }
    }
  }

  const Isa& isa_;
  const Pass& pass_;
  const Pages& pages_;
  const Attention& attention_;
  const int sharing_;  // query heads to a key head
  std::vector<int> depths_;
  bool is_chain_;
};

}  // namespace

void attend(Machine& machine, const Pass& pass, const Attention& attention) {
  const Attender attender(machine.isa, pass, attention);
  const int heads = pass.pages->shape.heads, queries = attender.queries_per_head();
  machine.pool.each(heads, [&](int head) { attender.write(head); });
  if (!queries) return;
  // With fewer heads than threads, reading a history twice beats leaving a thread idle.
  const int wanted = std::max(ceil_div(queries, kMostQueries), machine.pool.threads() / heads);
  const int size = ceil_div(queries, wanted), bundles = ceil_div(queries, size);
  machine.pool.each(heads * bundles, [&](int item) {
    const int first = item % bundles * size;
    attender.attend(item / bundles, first, std::min(size, queries - first));
  });
}

}  // namespace kflash
