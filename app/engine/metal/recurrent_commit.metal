// The state of a Gated DeltaNet or Mamba-2 layer after the accepted rows of a pass.
//
// One simdgroup owns one row of one head's (DV, DK) state, DK / 32 values to a lane, and takes the
// same steps as recurrent_tree.metal.
//
// k: (1, rows, HK, DK)    v: (1, rows, HV, DV)    log_decay, gain: (1, rows, HV)
// state, after: (1, HV, DV, DK)    accepted: bit r is set if row r is accepted

constexpr int PER_LANE = DK / 32;

const int lane = int(thread_index_in_simdgroup);
const int channel = int(thread_position_in_grid.y);
const int head = int(thread_position_in_grid.z);
const int key_offset = head / (HV / HK) * DK + lane * PER_LANE;
const int state_offset = (head * DV + channel) * DK + lane * PER_LANE;

float current[PER_LANE];
for (int i = 0; i < PER_LANE; ++i) {
  current[i] = state[state_offset + i];
}

for (uint left = accepted; left != 0u; left &= left - 1u) {
  const int row = int(ctz(left));
  const float decay = metal::exp(log_decay[row * HV + head]);
  float key[PER_LANE];
  float recalled = 0.0f;
  for (int i = 0; i < PER_LANE; ++i) {
    key[i] = float(k[row * HK * DK + key_offset + i]);
    current[i] *= decay;
    recalled += current[i] * key[i];
  }

  float change = float(v[(row * HV + head) * DV + channel]);
  if (DELTA != 0) {
    change -= simd_sum(recalled);
  }
  change *= gain[row * HV + head];
  for (int i = 0; i < PER_LANE; ++i) {
    current[i] += change * key[i];
  }
}

for (int i = 0; i < PER_LANE; ++i) {
  after[state_offset + i] = current[i];
}
