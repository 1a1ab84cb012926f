// Runs a kernel's threads as fibers: one threadgroup at a time, each simdgroup as far as its next
// barrier, so that a missing barrier gives wrong numbers.
#undef _FORTIFY_SOURCE  // it refuses a longjmp to another stack
#include <setjmp.h>
#include <ucontext.h>

#include "language.h"

namespace {

constexpr int LANES = 32, MAX_THREADS = 256, STACK_BYTES = 64 * 1024;

enum Stop { AT_SIMD_CALL, AT_BARRIER, FINISHED };

struct Fiber {
  jmp_buf resume;
  Attributes attributes;
  Stop stop;
  int site;
  int turn;  // which of the two sets of offers is being written; the other may still be read
  float offers[2][4];
  char stack[STACK_BYTES];
};

Fiber fibers[MAX_THREADS];
Fiber* running;
int fibers_started;
bool group_is_new;
jmp_buf scheduler;
void (*entry)(void**, const Attributes&);
void** buffers;

// setjmp switches without the system call that swapcontext makes.
__attribute__((noinline)) void pause(Stop stop, int site) {
  group_is_new = false;
  running->stop = stop;
  running->site = site;
  if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) void resume(Fiber& fiber) {
  running = &fiber;
  if (!_setjmp(scheduler)) _longjmp(fiber.resume, 1);
}

void fiber_main() {
  for (;;) {
    pause(FINISHED, 0);
    entry(buffers, running->attributes);
  }
}

__attribute__((noinline)) void start(Fiber& fiber) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack, 0, STACK_BYTES};
  makecontext(&context, fiber_main, 0);
  running = &fiber;
  if (!_setjmp(scheduler)) setcontext(&context);
}

// Offers values to the simdgroup and waits for the other lanes' offers.
struct Exchange {
  int lane = running->attributes.thread_index_in_simdgroup;
  int turn = running->turn ^= 1;
  const Fiber* lanes = running - lane;

  Exchange(int site, float a, float b = 0, float c = 0, float d = 0) {
    float* offer = running->offers[turn];
    offer[0] = a, offer[1] = b, offer[2] = c, offer[3] = d;
    pause(AT_SIMD_CALL, site);
  }
  float from(int other, int item = 0) const { return lanes[other].offers[turn][item]; }
};

// The lane that holds an element of an 8 x 8 matrix, as in MLX's BaseMMAFrag::get_coord.
int holder(int row, int column) {
  return (row & 4) << 2 | (column & 4) << 1 | (row & 3) << 1 | (column & 2) >> 1;
}

bool together(const Fiber* group, int count) {
  for (int i = 1; i < count; ++i)
    if (group[i].stop != group[0].stop || group[i].site != group[0].site) return false;
  return true;
}

const char* run_threadgroup(int threads, bool backwards) {
  group_is_new = true;
  do {
    for (int done = 0; done < threads; done += LANES) {
      Fiber* lanes = fibers + (backwards ? threads - LANES - done : done);
      do {
        for (int i = 0; i < LANES; ++i) resume(lanes[backwards ? LANES - 1 - i : i]);
        if (!together(lanes, LANES)) return "the lanes of a simdgroup diverged";
      } while (lanes->stop == AT_SIMD_CALL);
    }
    if (!together(fibers, threads)) return "some threads missed a barrier";
  } while (fibers->stop != FINISHED);
  return nullptr;
}

uint3 unravel(uint index, uint3 size) {
  return {index % size.x, index / size.x % size.y, index / size.x / size.y};
}

}  // namespace

void scramble(void* memory, unsigned long bytes) {
  if (group_is_new) __builtin_memset(memory, 0xFF, bytes);
}

void metal::threadgroup_barrier(mem_flags, int site) { pause(AT_BARRIER, site); }

float metal::simd_sum(float value, int site) {
  Exchange offers(site, value);
  float sum = 0;
  for (int lane = 0; lane < LANES; ++lane) sum += offers.from(lane);
  return sum;
}

float metal::simd_shuffle(float value, ushort lane, int site) {
  return Exchange(site, value).from(lane);
}

float metal::simd_shuffle_xor(float value, ushort mask, int site) {
  Exchange offers(site, value);
  return offers.from(offers.lane ^ mask);
}

void metal::simdgroup_multiply_accumulate(
    simdgroup_float8x8& d, simdgroup_float8x8 a, simdgroup_float8x8 b, simdgroup_float8x8 c,
    int site) {
  Exchange offers(site, a.held[0], a.held[1], b.held[0], b.held[1]);
  int row = (offers.lane >> 2 & 4) | (offers.lane >> 1 & 3);
  int column = (offers.lane >> 1 & 4) | (offers.lane << 1 & 2);
  for (int i = 0; i < 8; ++i)
    for (int j = 0; j < 2; ++j)
      c.held[j] += offers.from(holder(row, i), i % 2) * offers.from(holder(i, column), 2 + j);
  d = c;
}

// Returns what went wrong, or null.
extern "C" const char* dispatch(
    void (*kernel)(void**, const Attributes&), void** arguments, const uint3* sizes,
    bool backwards) {
  uint3 grid = sizes[0], group = sizes[1];
  int threads = group.x * group.y * group.z;
  if (threads > MAX_THREADS) return "a threadgroup has more than 256 threads";
  if (threads % LANES || grid.x % group.x || grid.y % group.y || grid.z % group.z)
    return "the grid is not made of whole threadgroups of whole simdgroups";

  entry = kernel;
  buffers = arguments;
  while (fibers_started < threads) start(fibers[fibers_started++]);
  uint3 groups = {grid.x / group.x, grid.y / group.y, grid.z / group.z};
  for (uint index = 0; index < groups.x * groups.y * groups.z; ++index) {
    uint3 at = unravel(index, groups);
    for (int i = 0; i < threads; ++i) {
      uint3 in = unravel(i, group);
      uint3 position = {at.x * group.x + in.x, at.y * group.y + in.y, at.z * group.z + in.z};
      fibers[i].attributes = {position, in, at, grid, group, groups, uint(i % LANES)};
      fibers[i].turn = 0;
    }
    if (const char* problem = run_threadgroup(threads, backwards)) {
      fibers_started = 0;  // they stopped halfway through the kernel
      return problem;
    }
  }
  return nullptr;
}
