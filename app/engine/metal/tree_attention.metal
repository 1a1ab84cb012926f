// Attention of a tree of rows over one span of keys. attention_merge.metal joins the spans.
//
// The rows of every query head that shares a K/V head are one list of queries. A threadgroup
// copies a block of keys and values to its own memory once, and each of its simdgroups
// multiplies it with eight of the queries.
//
// q: (1, heads, rows, D)
// k, v: (1, K/V heads, capacity, D): the history in slots [first, history), then the rows
// ancestors: bit j of entry r is set if j is r or an ancestor of r
// partial: (heads * rows, spans, D + 2): weighted values, the largest score, the sum of weights

constexpr int TILES = D / 8;
constexpr int WORDS = D * int(sizeof(T)) / 16;  // 16-byte words in a key
constexpr int BLOCK = WORDS <= 16 ? 32 : (WORDS <= 32 ? 16 : 8);  // keys that fit in 8 KB
constexpr int KEY_TILES = BLOCK / 8;
constexpr int PITCH = (WORDS + 1) * 16 / int(sizeof(T));  // the spare word spreads memory banks
constexpr float UNSEEN = -1e30f;

threadgroup uint4 key_words[BLOCK * (WORDS + 1)];
threadgroup uint4 value_words[BLOCK * (WORDS + 1)];
const threadgroup T* keys = reinterpret_cast<const threadgroup T*>(&key_words[0]);
const threadgroup T* values = reinterpret_cast<const threadgroup T*>(&value_words[0]);

const int rows = q_shape[2];
const int queries = q_shape[1] / k_shape[1] * rows;
const int part = int(threadgroup_position_in_grid.y);
const int kv_head = int(threadgroup_position_in_grid.z);
const int begin = first + part * span;
const int end = metal::min(begin + span, history + rows);

const long head_start = long(kv_head) * long(k_shape[2]) * long(D);
const device uint4* key_source = reinterpret_cast<const device uint4*>(k + head_start);
const device uint4* value_source = reinterpret_cast<const device uint4*>(v + head_start);

// A lane holds elements (line, column) and (line, column + 1) of every 8 x 8 tile.
const int lane = int(thread_index_in_simdgroup);
const int line = ((lane / 4) & 4) + (lane / 2) % 4;
const int column = ((lane / 4) & 2) * 2 + (lane % 2) * 2;

// A simdgroup with no queries only helps to copy; spare lines repeat the last query.
const int first_query = int(thread_position_in_grid.x) / 32 * 8;
const int query = kv_head * queries + metal::min(first_query + line, queries - 1);
const uint path = ancestors[query % rows];
const int position = history + int(popcount(path)) - 1;

T own_query[2 * TILES];
simdgroup_float8x8 weighted[TILES];
MLX_MTL_PRAGMA_UNROLL
for (int d = 0; d < TILES; ++d) {
  own_query[2 * d] = q[query * D + d * 8 + column];
  own_query[2 * d + 1] = q[query * D + d * 8 + column + 1];
  weighted[d] = make_filled_simdgroup_matrix<float, 8>(0.0f);
}
float largest = UNSEEN;
float weight_sum = 0.0f;  // of this lane's columns

for (int start = begin; start < end; start += BLOCK) {
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (int i = int(thread_position_in_threadgroup.x); i < BLOCK * WORDS;
       i += int(threads_per_threadgroup.x)) {
    const int source = metal::min(start + i / WORDS, end - 1) * WORDS + i % WORDS;
    key_words[i + i / WORDS] = key_source[source];
    value_words[i + i / WORDS] = value_source[source];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  if (first_query < queries) {
    simdgroup_float8x8 left;
    simdgroup_float8x8 right;
    simdgroup_float8x8 products[KEY_TILES];
    MLX_MTL_PRAGMA_UNROLL
    for (int t = 0; t < KEY_TILES; ++t) {
      products[t] = make_filled_simdgroup_matrix<float, 8>(0.0f);
    }
    MLX_MTL_PRAGMA_UNROLL
    for (int d = 0; d < TILES; ++d) {
      left.thread_elements()[0] = float(own_query[2 * d]);
      left.thread_elements()[1] = float(own_query[2 * d + 1]);
      MLX_MTL_PRAGMA_UNROLL
      for (int t = 0; t < KEY_TILES; ++t) {
        right.thread_elements()[0] = float(keys[(t * 8 + column) * PITCH + d * 8 + line]);
        right.thread_elements()[1] = float(keys[(t * 8 + column + 1) * PITCH + d * 8 + line]);
        simdgroup_multiply_accumulate(products[t], left, right, products[t]);
      }
    }

    float scores[2 * KEY_TILES];
    float new_largest = largest;
    MLX_MTL_PRAGMA_UNROLL
    for (int i = 0; i < 2 * KEY_TILES; ++i) {
      const int slot = start + i / 2 * 8 + column + i % 2;
      bool seen = slot < end;
      int key_position = slot;
      if (seen && slot >= history) {
        seen = ((path >> uint(slot - history)) & 1u) != 0u;
        key_position = history + int(popcount(ancestors[slot - history])) - 1;
      }
      seen = seen && position - key_position < window;
      const float product = products[i / 2].thread_elements()[i % 2];
      scores[i] = seen ? product * scale : UNSEEN;
      new_largest = metal::max(new_largest, scores[i]);
    }
    // The four lanes that share a line differ in bits 0 and 3.
    new_largest = metal::max(new_largest, simd_shuffle_xor(new_largest, ushort(1)));
    new_largest = metal::max(new_largest, simd_shuffle_xor(new_largest, ushort(8)));

    const float fade = metal::fast::exp(largest - new_largest);
    largest = new_largest;
    weight_sum *= fade;
    MLX_MTL_PRAGMA_UNROLL
    for (int i = 0; i < 2 * KEY_TILES; ++i) {
      scores[i] = scores[i] > UNSEEN ? metal::fast::exp(scores[i] - largest) : 0.0f;
      weight_sum += scores[i];
    }

    MLX_MTL_PRAGMA_UNROLL
    for (int d = 0; d < TILES; ++d) {
      weighted[d].thread_elements()[0] *= fade;
      weighted[d].thread_elements()[1] *= fade;
      MLX_MTL_PRAGMA_UNROLL
      for (int t = 0; t < KEY_TILES; ++t) {
        left.thread_elements()[0] = scores[2 * t];
        left.thread_elements()[1] = scores[2 * t + 1];
        right.thread_elements()[0] = float(values[(t * 8 + line) * PITCH + d * 8 + column]);
        right.thread_elements()[1] = float(values[(t * 8 + line) * PITCH + d * 8 + column + 1]);
        simdgroup_multiply_accumulate(weighted[d], left, right, weighted[d]);
      }
    }
  }
}

weight_sum += simd_shuffle_xor(weight_sum, ushort(1));
weight_sum += simd_shuffle_xor(weight_sum, ushort(8));

if (first_query + line < queries) {
  device float* result = partial + (query * int(threadgroups_per_grid.y) + part) * (D + 2);
  MLX_MTL_PRAGMA_UNROLL
  for (int d = 0; d < TILES; ++d) {
    result[d * 8 + column] = weighted[d].thread_elements()[0];
    result[d * 8 + column + 1] = weighted[d].thread_elements()[1];
  }
  if (column == 0) {
    result[D] = largest;
    result[D + 1] = weight_sum;
  }
}
