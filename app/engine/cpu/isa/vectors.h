// Vector types of KFLASH_LANES lanes, and what the compiler can do with them unaided.
//
// The files in this folder keep everything in an unnamed namespace and use no library template,
// so that no function compiled for one instruction set is ever shared with another.
#pragma once

#include "isa.h"

#define KFLASH_INLINE inline __attribute__((always_inline))
#define KFLASH_UNROLL _Pragma("GCC unroll 32")
#define KFLASH_EACH(index, count) \
  KFLASH_UNROLL                   \
  for (int index = 0; index < (count); ++index)

namespace kflash {
namespace {

constexpr int kLanes = KFLASH_LANES;
typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Words __attribute__((vector_size(4 * kLanes)));
typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));
typedef int8_t Bytes __attribute__((vector_size(kLanes)));

template <class T>
KFLASH_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
KFLASH_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// The first `count` elements, or a whole vector if there are that many; other lanes are zero.
template <class Vector>
KFLASH_INLINE Vector load_some(const void* from, int count) {
  if (count >= kLanes) return load<Vector>(from);
  Vector value{};
  __builtin_memcpy(&value, from, count * sizeof value[0]);
  return value;
}

template <class Vector>
KFLASH_INLINE void store_some(void* to, Vector value, int count) {
  if (count >= kLanes) return store(to, value);
  __builtin_memcpy(to, &value, count * sizeof value[0]);
}

KFLASH_INLINE Floats splat(float value) { return value - Floats{}; }
KFLASH_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

// Both give `b` when `a` is NaN.
KFLASH_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
KFLASH_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }

}  // namespace
}  // namespace kflash
