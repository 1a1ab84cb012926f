#include "machine.h"

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace kflash {

std::vector<const Isa*> supported_isas() {
  std::vector<const Isa*> isas;
#if defined(__x86_64__)
  // Every CPU with AVX2 has F16C, and every one with AVX-512 VNNI has the VL, BW and DQ parts.
  if (__builtin_cpu_supports("avx512vnni")) isas.push_back(&kAvx512Vnni);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) isas.push_back(&kAvx2);
#elif defined(__aarch64__)
  const bool has_dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  if (has_dot && getauxval(AT_HWCAP2) & HWCAP2_I8MM) isas.push_back(&kArmI8mm);
  if (has_dot) isas.push_back(&kArmDot);
#endif
  isas.push_back(&kPortable);
  return isas;
}

}  // namespace kflash
