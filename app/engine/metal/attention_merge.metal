// Joins the spans of tree_attention.metal into one softmax. One thread to an output value.
//
// partial: (heads * rows, spans, D + 2)    sinks: (heads), if SINKS    y: (1, heads, rows, D)

const int channel = int(thread_position_in_grid.x);
const int row = int(thread_position_in_grid.y);
const int head = int(thread_position_in_grid.z);
const int query = head * int(threads_per_grid.y) + row;
const int spans = partial_shape[1];
const device float* parts = partial + query * spans * (D + 2);

// A sink is one more score, with no value.
const float sink = SINKS ? float(sinks[head]) : -1e30f;
float largest = sink;
for (int part = 0; part < spans; ++part) {
  largest = metal::max(largest, parts[part * (D + 2) + D]);
}

float weighted = 0.0f;
float weight_sum = SINKS ? metal::fast::exp(sink - largest) : 0.0f;
for (int part = 0; part < spans; ++part) {
  const float fade = metal::fast::exp(parts[part * (D + 2) + D] - largest);
  weighted += fade * parts[part * (D + 2) + channel];
  weight_sum += fade * parts[part * (D + 2) + D + 1];
}
y[query * D + channel] = T(weighted / weight_sum);
