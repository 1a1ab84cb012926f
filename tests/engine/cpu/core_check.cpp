// Checks the kernels, without MLX or Python, against double-precision formulas on odd shapes.
// Prints the name of each instruction set that passed.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>

#include "../../../app/engine/cpu/core/attention.h"
#include "../../../app/engine/cpu/core/linear.h"
#include "../../../app/engine/cpu/core/recurrence.h"

using namespace kflash;
using Floats = std::vector<float>;

namespace {

std::mt19937 generator(1);

int between(int low, int high) { return low + generator() % (high - low + 1); }

template <class T>
T one_of(std::initializer_list<T> choices) {
  return choices.begin()[generator() % choices.size()];
}

// Multiples of 1/128 below 1: exact in every 16-bit type.
Floats random_floats(size_t count) {
  Floats values(count);
  for (float& value : values) value = between(-127, 127) / 128.f;
  return values;
}

std::vector<char> encode(const Floats& values, Float type) {
  std::vector<char> bytes(values.size() * size_of(type));
  for (size_t i = 0; i < values.size(); ++i) {
    uint32_t bits;
    std::memcpy(&bits, &values[i], 4);
    if (type == Float::bf16) bits >>= 16;
    if (type == Float::f16 && bits) {
      bits = (bits >> 16 & 0x8000) | (((bits & 0x7FFFFFFF) >> 13) - (112 << 10));
    }
    std::memcpy(&bytes[i * size_of(type)], &bits, size_of(type));
  }
  return bytes;
}

struct Layer {
  Layer(Machine& machine, Arena& arena, const Format& format)
      : matrix(machine.isa, arena, format),
        weights(random_floats(size_t(format.experts) * format.outputs * format.inputs)),
        bias(random_floats(format.experts * format.outputs)) {
    if (!format.bits) {
      matrix.fill(machine.pool, {encode(weights, format.type).data(), {}, {}, bias.data()});
      return;
    }
    const Floats scales = random_floats(weights.size() / format.group);
    const Floats offsets = random_floats(scales.size());
    std::vector<uint32_t> words(weights.size() * format.bits / 32);
    for (size_t i = 0; i < weights.size(); ++i) {
      const uint32_t code = between(0, (1 << format.bits) - 1);
      for (size_t bit = 0, at = i * format.bits; code >> bit; ++bit, ++at) {
        words[at / 32] |= (code >> bit & 1) << at % 32;
      }
      weights[i] = scales[i / format.group] * code + offsets[i / format.group];
    }
    matrix.fill(machine.pool, {words.data(), encode(scales, format.type).data(),
                               encode(offsets, format.type).data(), bias.data()});
  }

  // The exact output, and how far rounding the activations may move it.
  std::pair<double, double> apply(const Floats& x, int expert, int output) const {
    const size_t channel = size_t(expert) * matrix.outputs + output;
    double sum = bias[channel], squares = 1;
    for (int i = 0; i < matrix.inputs; ++i) {
      const double weight = weights[channel * matrix.inputs + i];
      sum += weight * x[i];
      squares += weight * weight;
    }
    return {sum, std::sqrt(squares) * (matrix.bits ? 0.025 : 1e-5)};
  }

  Matrix matrix;
  Floats weights, bias;
};

void check_projection(Machine& machine) {
  const int bits = one_of({0, 4, 6, 8}), group = bits ? one_of({32, 64, 128}) : 0;
  const Format format{between(1, 3), between(1, 70), bits ? group * between(1, 3) : between(1, 99),
                      bits,          group,          one_of({Float::f32, Float::f16, Float::bf16})};
  Arena arena;
  const Layer layers[] = {{machine, arena, format}, {machine, arena, format}};
  const Norm norm{random_floats(format.inputs), 1e-5f};
  const int rows = one_of({1, between(2, 12), between(2, 12), 25, 140}), width = format.outputs;
  const Floats x = random_floats(rows * format.inputs);
  auto expert_of = [&](int row) { return row * format.experts / rows; };
  auto run = [&](int first, int count, bool gated) {
    Floats out(count * width * (gated ? 1 : 2));
    std::vector<Route> routes;
    for (int row = first; row < first + count; ++row) {
      routes.push_back(
          {&x[row * format.inputs], expert_of(row), &out[(row - first) * out.size() / count]});
    }
    project(machine, {{&layers[0].matrix, &layers[1].matrix}, &norm, gated}, routes);
    return out;
  };
  const Floats both = run(0, rows, false), gated = run(0, rows, true);
  for (int row = 0; row < rows; ++row) {
    Floats normed(x.begin() + row * format.inputs, x.begin() + (row + 1) * format.inputs);
    const double squares = std::inner_product(normed.begin(), normed.end(), normed.begin(), 0.);
    for (int i = 0; i < format.inputs; ++i) {
      normed[i] *= norm.weight[i] / std::sqrt(squares / format.inputs + norm.eps);
    }
    const float* ours = &both[row * 2 * width];
    for (int i = 0; i < 2 * width; ++i) {
      const auto [exact, slack] = layers[i / width].apply(normed, expert_of(row), i % width);
      require(std::abs(ours[i] - exact) <= slack, "a product is wrong");
    }
    for (int i = 0; i < width; ++i) {
      const double exact = ours[i] / (1 + std::exp(-double(ours[i]))) * ours[width + i];
      require(std::abs(gated[row * width + i] - exact) <= 1e-5 * (1 + std::abs(exact)),
              "SwiGLU is wrong");
    }
    if (row % 5) continue;
    require(std::equal(ours, ours + 2 * width, run(row, 1, false).begin()),
            "company changes a row");
  }
  Floats channel(format.inputs);
  layers[0].matrix.read_channel(width - 1, channel.data());
  require(
      std::equal(channel.begin(), channel.end(), &layers[0].weights[(width - 1) * format.inputs]),
      "an embedding is wrong");
}

struct Row {
  Floats queries, keys, values;
};

struct AttentionLayer {
  HeadShape shape{between(1, 3), one_of({1, 7, 64, 80}), one_of({1, 7, 64, 112})};
  int query_heads = shape.heads * between(1, 3), window = one_of({0, 0, 1, 5, 70});
  Floats sinks = random_floats(query_heads);

  Row random_row() const {
    return {random_floats(query_heads * shape.key_size),
            random_floats(shape.heads * shape.key_size),
            random_floats(shape.heads * shape.value_size)};
  }

  Floats run(Machine& machine, History& history, const std::vector<Row>& rows,
             const std::vector<int>& parents, int silent = 0, bool ahead = false) const {
    Row all;
    for (const Row& row : rows) {
      for (auto part : {&Row::queries, &Row::keys, &Row::values}) {
        (all.*part).insert((all.*part).end(), (row.*part).begin(), (row.*part).end());
      }
    }
    all.queries.erase(all.queries.begin(), all.queries.begin() + silent * rows[0].queries.size());
    auto heads = [&](const Floats& data, int count, int size) {
      return Heads(data.data(), size, count * size, size);
    };
    Floats out((rows.size() - silent) * query_heads * shape.value_size);
    attend(machine, history.plan(machine.isa, shape, parents),
           {heads(all.queries, query_heads, shape.key_size),
            heads(all.keys, shape.heads, shape.key_size),
            heads(all.values, shape.heads, shape.value_size), query_heads, 0.5f, sinks.data(),
            out.data(), silent, ahead});
    return out;
  }

  void check_last(const std::vector<Row>& line, const float* ours) const {
    const auto [heads, key_size, value_size] = shape;
    for (int query = 0; query < query_heads; ++query) {
      const int head = query / (query_heads / heads), end = line.size();
      const float* q = &line.back().queries[query * key_size];
      std::vector<double> mix(value_size);
      double total = std::exp(sinks[query]);
      for (int at = window ? std::max(0, end - window) : 0; at < end; ++at) {
        const float* key = &line[at].keys[head * key_size];
        const double weight = std::exp(0.5 * std::inner_product(q, q + key_size, key, 0.));
        for (int i = 0; i < value_size; ++i)
          mix[i] += weight * line[at].values[head * value_size + i];
        total += weight;
      }
      for (double sum : mix) require(std::abs(*ours++ - sum / total) < 1e-5, "attention is wrong");
    }
  }
};

void check_attention(Machine& machine) {
  const AttentionLayer layer;
  History history(layer.window), plain(layer.window);
  std::vector<Row> line;
  for (int round = 0; round < 4; ++round) {
    const int count = round ? between(1, 20) : one_of({1, 60, 64, layer.window ? 390 : 130});
    std::vector<Row> rows;
    std::vector<int> parents, path;
    for (int row = 0; row < count; ++row) {
      rows.push_back(layer.random_row());
      parents.push_back(round && row ? std::max(0, row - between(1, 3)) : row - 1);
    }
    const Floats out = layer.run(machine, history, rows, parents);
    for (int row = count - 1; row >= 0; row = parents[row]) path.insert(path.begin(), row);
    history.commit(path);
    for (int row : path) {
      line.push_back(rows[row]);
      const Floats alone = layer.run(machine, plain, {rows[row]}, {-1});
      plain.commit(std::vector{0});
      require(std::equal(alone.begin(), alone.end(), &out[row * alone.size()]),
              "a tree changes a row");
      if (round) layer.check_last(line, alone.data());
    }
    if (round != 2) continue;
    history = history.clone();
    line.pop_back();
    history.trim(line.size());
    plain.trim(line.size());
  }

  // A block's last row sees the same whether or not rows see ahead.
  std::vector<Row> block(between(1, 20));
  std::vector<int> parents(block.size());
  std::iota(parents.begin(), parents.end(), -1);
  for (Row& row : block) line.push_back(row = layer.random_row());
  const Floats out = layer.run(machine, history, block, parents, between(0, block.size()), true);
  if (out.empty()) return;
  layer.check_last(line, &out[out.size() - layer.query_heads * layer.shape.value_size]);
}

void check_recurrence(Machine& machine) {
  const int key_heads = between(1, 2), key_size = one_of({1, 7, 32}), rows = between(1, 12);
  const int heads = key_heads * between(1, 3), value_size = one_of({1, 7, 32, 70});
  const StateShape shape{key_heads, key_size, heads, value_size};
  const bool delta = between(0, 1);
  Floats state;
  std::vector<double> exact(heads * value_size * key_size);  // [head][value][key]
  for (int round = 0; round < 2; ++round) {
    Floats q = random_floats(rows * key_heads * key_size), k = random_floats(q.size());
    for (float& x : k) x /= key_size;
    const Floats v = random_floats(rows * heads * value_size), gain = random_floats(rows * heads);
    Floats log_decay = random_floats(gain.size()), out(v.size());
    for (float& x : log_decay) x = -std::abs(x);
    std::vector<int> parents, path;
    for (int row = 0; row < rows; ++row) parents.push_back(row ? between(0, row - 1) : -1);
    const Steps steps{shape,       delta,
                      q.data(),    k.data(),
                      v.data(),    log_decay.data(),
                      gain.data(), round ? state.data() : nullptr};
    recur(machine, steps, parents, out.data());

    std::vector<std::vector<double>> states;
    for (int row = 0; row < rows; ++row) {
      states.push_back(row ? states[parents[row]] : exact);
      for (int at = 0; at < heads * value_size; ++at) {
        const int head = at / value_size, gate = row * heads + head;
        const int key = (row * key_heads + head / (heads / key_heads)) * key_size;
        double* s = &states[row][at * key_size];
        for (int i = 0; i < key_size; ++i) s[i] *= std::exp(log_decay[gate]);
        const double recalled = delta ? std::inner_product(s, s + key_size, &k[key], 0.) : 0;
        const int value = row * heads * value_size + at;
        for (int i = 0; i < key_size; ++i) s[i] += gain[gate] * (v[value] - recalled) * k[key + i];
        const double answer = std::inner_product(s, s + key_size, &q[key], 0.);
        require(std::abs(out[value] - answer) < 1e-4, "a recurrence is wrong");
      }
    }
    for (int row = rows - 1; row >= 0; row = parents[row]) path.insert(path.begin(), row);
    Floats after(heads * shape.tiles(machine.isa) * key_size * machine.isa.tile);
    advance(machine, steps, path, after.data());
    state = after;
    exact = states.back();
  }
}

void check_convolution(Machine& machine) {
  const int batch = between(1, 3), width = between(1, 4), rows = between(1, 5);
  const int length = rows + width - 1, channels = between(1, 40);
  const Floats x = random_floats(batch * length * channels), bias = random_floats(channels);
  const Floats taps = random_floats(width * channels);
  Floats out(batch * rows * channels);
  convolve(machine, {batch, length, channels, width, x.data(), taps.data(), bias.data()},
           out.data());
  for (int at = 0; at < std::ssize(out); ++at) {
    const int channel = at % channels, first = at / channels / rows * length + at / channels % rows;
    double sum = bias[channel];
    for (int tap = 0; tap < width; ++tap) {
      sum += taps[tap * channels + channel] * x[(first + tap) * channels + channel];
    }
    require(out[at] == sum, "a convolution is wrong");
  }
}

}  // namespace

int main(int, char** arguments) {
  for (const Isa* isa : supported_isas()) {
    Machine machine(*isa, 3);
    for (int trial = 0; trial < std::stoi(arguments[1]); ++trial) {
      check_projection(machine);
      check_recurrence(machine);
      check_convolution(machine);
      if (trial % 4 == 0) check_attention(machine);
    }
    std::puts(isa->name);
  }
}
