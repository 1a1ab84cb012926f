// One step of a recurrent layer's state.
#pragma once

#include "products.h"

namespace kflash {
namespace {

void state_step(const StateStep& step) {
  const int depth = step.depth;
  const float *from = step.from, *k = step.k, *q = step.q;
  float* to = step.to;
  const Floats decay = splat(step.decay);
  Floats recalled[kTileVectors] = {}, updates[kTileVectors], answers[kTileVectors] = {};
  for (int i = 0; step.delta && i < depth; ++i) {
    KFLASH_EACH(v, kTileVectors) {
      recalled[v] = fma(load<Floats>(from + i * kTile + v * kLanes), splat(k[i]), recalled[v]);
    }
  }
  KFLASH_EACH(v, kTileVectors) {
    updates[v] = (load<Floats>(step.v + v * kLanes) - decay * recalled[v]) * step.gain;
  }
  for (int i = 0; i < depth; ++i) {
    const Floats key = splat(k[i]), query = splat(q ? q[i] : 0);
    KFLASH_EACH(v, kTileVectors) {
      const int at = i * kTile + v * kLanes;
      const Floats state = fma(key, updates[v], decay * load<Floats>(from + at));
      store(to + at, state);
      if (q) answers[v] = fma(state, query, answers[v]);
    }
  }
  KFLASH_EACH(v, kTileVectors) store(step.v + v * kLanes, answers[v]);
}

}  // namespace
}  // namespace kflash
