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
  // For a block drafter, whose pass is a chain:
  int silent_rows = 0;      // the first rows have keys and values, but no queries or outputs
  bool sees_ahead = false;  // a row sees the rows after it too
};

// Writes the rows' keys and values to their waiting slots, then attends. A row treats the history
// and its ancestors as one sequence, so it gets the bits that decoding its path would give.
void attend(Machine& machine, const Pass& pass, const Attention& attention);

}  // namespace kflash
