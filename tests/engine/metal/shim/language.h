// The part of the Metal language that the kernels use, declared for a host compiler.
// With LINT, clang gives address spaces their meaning; without it they vanish and the text runs.
#pragma once

#include <stdint.h>

typedef unsigned int uint;
typedef unsigned short ushort;

struct uint3 {
  uint x, y, z;
};
typedef uint uint4 __attribute__((vector_size(16)));

#define MLX_MTL_PRAGMA_UNROLL
#define thread

#ifdef LINT
#define device __attribute__((address_space(1)))
#define constant __attribute__((address_space(2)))
#define threadgroup __attribute__((address_space(3)))

// A class's methods cannot be called across address spaces, so these are scalars of that size.
typedef short bfloat16_t;
typedef short float16_t;
#else
#define device
#define constant
#define threadgroup

#ifdef __aarch64__
typedef __fp16 float16_t;
#else
typedef _Float16 float16_t;
#endif

// As in Metal, a float does not become a bfloat by itself.
struct bfloat16_t {
  uint16_t bits;
  bfloat16_t() = default;
  explicit bfloat16_t(float value) {
    uint wide = __builtin_bit_cast(uint, value);
    bits = value != value ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return __builtin_bit_cast(float, uint(bits) << 16); }
};
#endif

namespace metal {

// One type for both arguments: a mixed call is ambiguous in Metal too.
template <typename T>
T min(T a, T b) { return b < a ? b : a; }
template <typename T>
T max(T a, T b) { return a < b ? b : a; }

inline float exp(float x) { return __builtin_expf(x); }
namespace fast {
using metal::exp;
}
inline uint ctz(uint x) { return x ? uint(__builtin_ctz(x)) : 32; }
inline uint popcount(uint x) { return uint(__builtin_popcount(x)); }

struct simdgroup_float8x8 {
  float held[2];
  auto& thread_elements() { return held; }
};

template <typename T, int N>
simdgroup_float8x8 make_filled_simdgroup_matrix(T value) { return {{value, value}}; }

enum class mem_flags { mem_threadgroup };

// Threads meet in these. `site` tells whether they all came to the same call.
void threadgroup_barrier(mem_flags, int site = __builtin_LINE());
float simd_sum(float value, int site = __builtin_LINE());
float simd_shuffle(float value, ushort lane, int site = __builtin_LINE());
float simd_shuffle_xor(float value, ushort mask, int site = __builtin_LINE());
void simdgroup_multiply_accumulate(
    simdgroup_float8x8& d, simdgroup_float8x8 a, simdgroup_float8x8 b, simdgroup_float8x8 c,
    int site = __builtin_LINE());

}  // namespace metal

using namespace metal;

// Fills threadgroup memory with NaN when a group starts.
void scramble(threadgroup void* memory, unsigned long bytes);

struct Attributes {
  uint3 thread_position_in_grid, thread_position_in_threadgroup, threadgroup_position_in_grid;
  uint3 threads_per_grid, threads_per_threadgroup, threadgroups_per_grid;
  uint thread_index_in_simdgroup;
};

#ifdef LINT
#pragma GCC poison double new delete throw try goto virtual std half kernel vertex fragment
#endif
