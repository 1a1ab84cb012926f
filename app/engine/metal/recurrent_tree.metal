// Gated DeltaNet or, without DELTA, Mamba-2 over a tree of rows.
// Reads the committed state and writes none.
//
// One simdgroup owns one row of one head's (DV, DK) state, DK / 32 values to a lane. A step is
// state = decay * state + update * key, so once a row's scalar update is known, a later branch
// can replay that row without another reduction. Lane r remembers the update of row r.
//
// q, k: (1, rows, HK, DK)    v, y: (1, rows, HV, DV)    log_decay, gain: (1, rows, HV)
// state: (1, HV, DV, DK)     ancestors: bit j of entry r is set if j is r or an ancestor of r

constexpr int PER_LANE = DK / 32;

const int rows = q_shape[1];
const int lane = int(thread_index_in_simdgroup);
const int channel = int(thread_position_in_grid.y);
const int head = int(thread_position_in_grid.z);
const int key_offset = head / (HV / HK) * DK + lane * PER_LANE;

float committed[PER_LANE];
float current[PER_LANE];
for (int i = 0; i < PER_LANE; ++i) {
  committed[i] = state[(head * DV + channel) * DK + lane * PER_LANE + i];
  current[i] = committed[i];
}

uint applied = 0u;  // the rows that `current` has taken in
float remembered = 0.0f;

for (int row = 0; row < rows; ++row) {
  const uint path = ancestors[row];
  if ((applied & ~path) != 0u) {
    applied = 0u;
    for (int i = 0; i < PER_LANE; ++i) {
      current[i] = committed[i];
    }
  }

  for (uint missing = path & ~applied; missing != 0u; missing &= missing - 1u) {
    const int next = int(ctz(missing));
    const float decay = metal::exp(log_decay[next * HV + head]);
    float key[PER_LANE];
    for (int i = 0; i < PER_LANE; ++i) {
      key[i] = float(k[next * HK * DK + key_offset + i]);
      current[i] *= decay;
    }

    float update;
    if (next == row) {
      float recalled = 0.0f;
      for (int i = 0; i < PER_LANE; ++i) {
        recalled += current[i] * key[i];
      }
      update = float(v[(row * HV + head) * DV + channel]);
      if (DELTA != 0) {
        update -= simd_sum(recalled);
      }
      update *= gain[row * HV + head];
      remembered = lane == row ? update : remembered;
    } else {
      update = simd_shuffle(remembered, ushort(next));
    }

    for (int i = 0; i < PER_LANE; ++i) {
      current[i] += update * key[i];
    }
  }
  applied = path;

  float answer = 0.0f;
  for (int i = 0; i < PER_LANE; ++i) {
    answer += current[i] * float(q[row * HK * DK + key_offset + i]);
  }
  answer = simd_sum(answer);
  if (lane == 0) {
    y[(row * HV + head) * DV + channel] = T(answer);
  }
}
