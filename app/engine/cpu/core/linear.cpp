#include "linear.h"

#include <cstring>

namespace kflash {
namespace {

constexpr size_t kPrefetchBytes = 16 << 10;  // more than memory delivers while one read waits
constexpr int kBatchRows = 128;  // their rounded activations should stay in the core's cache

// Consecutive routes to one expert. The quantized product takes them a panel at a time.
struct Batch {
  int first, rows, panels;
  int panel_start(int panel) const { return first + ceil_div(rows * panel, panels); }
  int panel_of(int route) const { return (route - first) * panels / rows; }
};

class Projector {
 public:
  Projector(Machine& machine, const Projection& projection, std::span<const Route> routes)
      : machine_(machine),
        isa_(machine.isa),
        projection_(projection),
        format_(*projection.matrices[0]),
        rounding_(format_.rounding()),
        routes_(routes) {}

  void run() {
    split_into_batches();
    prepare_rows();
    int tiles = 0;
    for (const Matrix* matrix : projection_.matrices) tiles += matrix->tiles;
    if (projection_.gated) tiles /= 2;
    machine_.pool.each(batches_.size() * tiles,
                       [&](int item) { finish_tile(batches_[item / tiles], item % tiles); });
  }

 private:
  void split_into_batches() {
    const int panel_rows = format_.bits == 4 ? isa_.panel_rows_4bit : isa_.panel_rows_wider;
    for (int first = 0, end = 1; end <= std::ssize(routes_); ++end) {
      const int rows = end - first;
      if (end == std::ssize(routes_) || routes_[end].expert != routes_[first].expert ||
          rows == kBatchRows) {
        batches_.push_back({first, rows, ceil_div(rows, panel_rows)});
        first = end;
      }
    }
  }

  void prepare_rows() {
    thread_local Scratch<char> blocks;
    thread_local Scratch<float> floats;
    const size_t size = routes_.size() * format_.inputs;
    if (format_.bits) blocks_ = blocks.reserve(routes_.size() * row_bytes());
    if (!format_.bits) floats_ = floats.reserve(size);
    machine_.each_row(routes_.size(), format_.inputs, [&](int route) { prepare_row(route); });
  }

  void prepare_row(int route) const {
    thread_local Scratch<float> normed;
    const int size = format_.inputs;
    const float* x = routes_[route].x;
    if (const Norm* norm = projection_.norm) {
      float* out = normed.reserve(size);
      isa_.rms_norm(x, norm->weight.data(), norm->eps, size, out);
      x = out;
    }
    if (!format_.bits) return void(std::copy_n(x, size, floats_ + size_t(route) * size));
    const Batch& batch = *std::partition_point(batches_.begin(), batches_.end(),
                                               [&](auto& b) { return b.first + b.rows <= route; });
    const int panel = batch.panel_of(route), start = batch.panel_start(panel);
    const int bytes = block_bytes(rounding_.block);
    isa_.round_row(x, size, rounding_, panel_at(start) + (route - start) * bytes,
                   (batch.panel_start(panel + 1) - start) * bytes);
  }

  size_t row_bytes() const {
    return format_.inputs / rounding_.block * block_bytes(rounding_.block);
  }
  char* panel_at(int route) const { return blocks_ + route * row_bytes(); }

  void finish_tile(const Batch& batch, int tile) const {
    thread_local Scratch<float> results;
    const int size = batch.rows * isa_.tile;
    float* result = results.reserve(2 * size);
    auto matrix = projection_.matrices.begin();
    int column = 0;
    for (; tile >= (*matrix)->tiles; ++matrix) {
      tile -= (*matrix)->tiles;
      column += (*matrix)->outputs;
    }
    multiply(**matrix, batch, tile, result);
    if (projection_.gated) {
      multiply(*matrix[1], batch, tile, result + size);
      isa_.swiglu(result, result + size, size, result);
    }
    column += tile * isa_.tile;
    for (int row = 0; row < batch.rows; ++row) {
      std::memcpy(routes_[batch.first + row].out + column, result + row * isa_.tile,
                  channels(**matrix, tile) * sizeof(float));
    }
  }

  int channels(const Matrix& matrix, int tile) const {
    return std::min(isa_.tile, matrix.outputs - tile * isa_.tile);
  }

  // out: [row][channel of the tile]
  void multiply(const Matrix& matrix, const Batch& batch, int tile, float* out) const {
    const int expert = routes_[batch.first].expert;
    const char* weights = matrix.tile(expert, tile);
    // Later rows find this tile in the cache, so all of them share in fetching the next one and
    // memory never waits for arithmetic.
    const char* ahead =
        weights + std::max(kPrefetchBytes, batch.panels > 1 ? matrix.tile_bytes : 0);
    if (matrix.bits) {
      multiply_panels(matrix, batch, weights, ahead, out);
    } else {
      isa_.float_product({floats_ + size_t(batch.first) * matrix.inputs, size_t(matrix.inputs),
                          weights, matrix.type, batch.rows, matrix.inputs, isa_.tile, out,
                          size_t(isa_.tile), false, ahead});
    }
    if (const float* bias = matrix.bias(expert)) {
      for (float* row = out; row < out + batch.rows * isa_.tile; row += isa_.tile) {
        isa_.add(row, bias + tile * isa_.tile, channels(matrix, tile), row);
      }
    }
  }

  void multiply_panels(const Matrix& matrix, const Batch& batch, const char* weights,
                       const char* ahead, float* out) const {
    const int step = ceil_div(kCacheLine, batch.panels);
    const size_t share = matrix.tile_bytes / batch.panels;
    for (int panel = 0; panel < batch.panels; ++panel, ahead += share) {
      const int start = batch.panel_start(panel);
      isa_.tile_product({weights, matrix.inputs, rounding_, matrix.type, panel_at(start),
                         batch.panel_start(panel + 1) - start,
                         out + (start - batch.first) * isa_.tile, ahead, step});
    }
  }

  Machine& machine_;
  const Isa& isa_;
  const Projection& projection_;
  const Format& format_;
  const Rounding rounding_;
  std::span<const Route> routes_;
  std::vector<Batch> batches_;
  char* blocks_ = nullptr;
  float* floats_ = nullptr;
};

}  // namespace

void project(Machine& machine, const Projection& projection, std::span<const Route> routes) {
  Projector(machine, projection, routes).run();
}

}  // namespace kflash
