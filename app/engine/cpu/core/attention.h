// Tree attention: each row sees the history, its ancestors and itself.
#pragma once

#include "heads.h"
#include "history.h"

namespace kflash {

struct Attention {
  Heads queries, keys, values;
  int query_heads;
  float scale;
  const float* sinks;  // one logit a query head; may be null
  float* out;          // [row][query head][feature]
};

// Writes the rows' keys and values to their waiting slots, then attends. A row treats the history
// and its ancestors as one sequence, so it gets the bits that decoding its path would give.
void attend(Machine& machine, const Pass& pass, const Attention& attention);

}  // namespace kflash
