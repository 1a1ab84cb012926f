// RoPE and the key-value store as MLX operations. Their arrays are (1, heads, rows, features).
#pragma once

#include <optional>

#include "../core/attention.h"
#include "kernel.h"

namespace kflash {

class Rope {
 public:
  Rope(std::shared_ptr<Machine> machine, std::vector<float> frequencies, bool neighbours,
       float gain);
  mx::array apply(const mx::array& x, const mx::array& positions) const;

 private:
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<const Rotation> rotation_;
};

class Store {
 public:
  Store(std::shared_ptr<Machine> machine, int window)
      : history(window), machine_(std::move(machine)) {}

  mx::array attend(const mx::array& queries, const mx::array& keys, const mx::array& values,
                   std::vector<int> parents, float scale, const std::optional<mx::array>& sinks);
  Store copy();
  std::vector<mx::array> unfinished() const;

  History history;

 private:
  std::shared_ptr<Machine> machine_;
  // Passes write in place, so each takes the one before as an input to run after it.
  std::optional<mx::array> latest_;
};

}  // namespace kflash
