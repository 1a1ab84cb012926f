// AArch64 with the dot-product extension.
#include "arm.h"

namespace kflash {
namespace {

constexpr int kTileVectors = 4, kPanelRows = 5;

}  // namespace
}  // namespace kflash

#include "kernels.h"

constinit const kflash::Isa kflash::kArmDot = kflash::kernels("arm-dot");
