// Kernels over one row of floats.
#pragma once

#include "vectors.h"

namespace kflash {
namespace {

// Adding this leaves the nearest integer in a float's low bits.
constexpr float kRounder = 0x1.8p23f;
constexpr float kInfinity = __builtin_inff();

KFLASH_INLINE Floats load_as_floats(const char* from, Float type, int count = kLanes) {
  if (type == Float::f32) return load_some<Floats>(from, count);
  Halves bits = load_some<Halves>(from, count);
  return type == Float::f16 ? from_f16(bits) : (Floats)(extend(bits) << 16);
}

// Good to about 2e-7. Results under 1e-26 become 0, so that no later product is subnormal.
KFLASH_INLINE Floats exp(Floats x) {
  Floats bounded = min(splat(80), x);
  Floats shifted = fma(bounded, splat(1.44269504f), splat(kRounder));
  Floats twos = shifted - kRounder;
  Floats rest = fma(twos, splat(2.12194440e-4f), fma(twos, splat(-0.693359375f), bounded));
  constexpr float kTaylor[] = {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
  Floats series = splat(1.f / 720);
  KFLASH_UNROLL
  for (float term : kTaylor) series = fma(series, rest, splat(term));
  return x < -60.f ? Floats{} : series * (Floats)(((Words)shifted + 127) << 23);
}

template <int Block>
void round_blocks(const float* x, int size, Rounding rounding, char* out, int out_stride) {
  float sum = 0;
  for (int start = 0; start < size; start += Block, out += out_stride) {
    Floats peaks{}, sums{};
    KFLASH_UNROLL
    for (int i = 0; i < Block; i += kLanes) {
      peaks = max((Floats)(load<Words>(x + start + i) & 0x7FFFFFFF), peaks);
    }
    const float peak = largest(peaks), scale = peak * (1.f / 127);
    const Floats factor = splat(peak > 1e-30f ? 127 / peak : 0);
    KFLASH_UNROLL
    for (int i = 0; i < Block; i += kLanes) {
      Floats shifted = fma(load<Floats>(x + start + i), factor, splat(kRounder));
      store(out + i, to_bytes((Ints)shifted - (Ints)splat(kRounder)));
      sums += shifted - kRounder;  // carries a NaN to the output, as the bytes cannot
    }
    sum = (start & (rounding.group - 1) ? sum : 0) + total(sums) * scale;
    BlockTail tail{scale, sum, 0};
    if (kNibbleCentre && rounding.bits == 4) {
      // Of every four bytes, the first two meet in one 16-bit sum and the last two in another.
      const Ints starts = (Ints)fma(sums, splat(-kNibbleCentre), splat(kRounder));
      uint32_t halves[2] = {};
      for (int i = 0; i < kLanes; ++i) halves[i / 2 % 2] += starts[i];
      tail.start = (halves[0] & 0xFFFF) | halves[1] << 16;
    }
    store(out + Block, tail);
  }
}

void round_row(const float* x, int size, Rounding rounding, char* out, int out_stride) {
  (rounding.block == 64 ? round_blocks<64> : round_blocks<32>)(x, size, rounding, out, out_stride);
}

template <class Operation>
KFLASH_INLINE void combine(const float* a, const float* b, int size, float* out, Operation apply) {
  for (int i = 0; i < size; i += kLanes) {
    Floats result = apply(load_some<Floats>(a + i, size - i), load_some<Floats>(b + i, size - i));
    store_some(out + i, result, size - i);
  }
}

void add(const float* a, const float* b, int size, float* out) {
  combine(a, b, size, out, [](Floats a, Floats b) { return a + b; });
}

void swiglu(const float* gate, const float* x, int size, float* out) {
  combine(gate, x, size, out, [](Floats gate, Floats x) { return gate / (1 + exp(-gate)) * x; });
}

void silu(const float* x, int size, float* out) {
  combine(x, x, size, out, [](Floats x, Floats) { return x / (1 + exp(-x)); });
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
void gelu(const float* x, int size, float* out) {
  combine(x, x, size, out, [](Floats x, Floats) {
    return x / (1 + exp(-1.59576912f * (x + 0.044715f * x * x * x)));
  });
}

void rms_norm(const float* x, const float* weight, float eps, int size, float* out) {
  Floats squares{};
  for (int i = 0; i < size; i += kLanes) {
    Floats values = load_some<Floats>(x + i, size - i);
    squares = fma(values, values, squares);
  }
  float factor = 1 / __builtin_sqrtf(total(squares) / size + eps);
  combine(x, weight, size, out, [=](Floats x, Floats weight) { return x * factor * weight; });
}

float softmax(float* scores, int begin, int end, float sink) {
  // Whole aligned vectors keep each position in the same lane of the sum.
  while (begin % kLanes) scores[--begin] = -kInfinity;
  while (end % kLanes) scores[end++] = -kInfinity;
  Floats peaks = splat(sink), sums{};
  for (int i = begin; i < end; i += kLanes) peaks = max(load<Floats>(scores + i), peaks);
  float peak = largest(peaks);
  for (int i = begin; i < end; i += kLanes) {
    Floats weights = exp(load<Floats>(scores + i) - peak);
    store(scores + i, weights);
    sums += weights;
  }
  return 1 / (total(sums) + exp(splat(sink - peak))[0]);
}

// Always finite, so that a masked position times a zero weight adds exactly nothing.
void narrow(const float* x, int size, Half* out) {
  constexpr float kLargestHalf = 65504;
  for (int i = 0; i < size; i += kLanes) {
    Floats values = load_some<Floats>(x + i, size - i);
    values = max(min(values, splat(kLargestHalf)), splat(-kLargestHalf));
    store_some(out + i, to_f16(values), size - i);
  }
}

void widen(const char* x, Float type, int size, float* out) {
  for (int i = 0; i < size; i += kLanes) {
    store_some(out + i, load_as_floats(x + i * size_of(type), type, size - i), size - i);
  }
}

}  // namespace
}  // namespace kflash
