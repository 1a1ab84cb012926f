// One instruction set and the threads that run it.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "../isa/isa.h"
#include "pool.h"

namespace kflash {

// Those that this CPU can run, fastest first.
std::vector<const Isa*> supported_isas();

struct Machine {
  Machine(const Isa& isa, int threads) : isa(isa), pool(threads) {}

  // Calls body(row) for every row, handing out enough of them at a time to pay for a thread.
  template <class Body>
  void each_row(int rows, int row_size, const Body& body) {
    const int step = std::max(1, 4096 / std::max(1, row_size));
    pool.each((rows + step - 1) / step, [&](int item) {
      for (int row = item * step; row < std::min(rows, (item + 1) * step); ++row) body(row);
    });
  }

  const Isa& isa;
  Pool pool;
};

template <class T>
constexpr T ceil_div(T size, int step) {
  return (size + step - 1) / step;
}

template <class T>
constexpr T round_up(T size, int step) {
  return ceil_div(size, step) * step;
}

inline void require(bool holds, const char* complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

inline void require_tree(const std::vector<int>& parents) {
  require(!parents.empty() && parents[0] == -1, "a tree starts with its anchor");
  for (int row = 1; row < std::ssize(parents); ++row) {
    require(0 <= parents[row] && parents[row] < row, "parents must come before their children");
  }
}

}  // namespace kflash
