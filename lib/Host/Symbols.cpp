#include "Symbols.h"

#include "gpu-runtime/HostCalls.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"

using namespace mlir;
using namespace raddle_runtime;
using llvm::APFloat;

// LLVM calls the system's support library to round to bf16, but libgcc has that
// only from version 13. The result is the low half of a float register.
static float roundDoubleToBFloat(double value) {
  APFloat rounded(value);
  bool inexact = false;
  rounded.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven, &inexact);
  return rounded.bitcastToAPInt().zext(32).bitsToFloat();
}

static float roundFloatToBFloat(float value) {
  if (std::isnan(value))
    return roundDoubleToBFloat(value);
  auto bits = llvm::bit_cast<uint32_t>(value);
  return llvm::bit_cast<float>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

llvm::StringMap<void *> raddle::getHostSymbols() {
  llvm::StringMap<void *> symbols;
  auto add = [&](llvm::StringRef name, auto *function) {
    symbols[name] = reinterpret_cast<void *>(function);
  };
  add("raddleRtAllocate", raddleRtAllocate);
  add("raddleRtCheckStack", raddleRtCheckStack);
  add("raddleRtCopy", raddleRtCopy);
  add("raddleRtFail", raddleRtFail);
  add("raddleRtGetGlobal", raddleRtGetGlobal);
  add("raddleRtLaunch", raddleRtLaunch);
  add("raddleRtRelease", raddleRtRelease);
  add("raddleRtScaleSize", raddleRtScaleSize);
  add("__truncdfbf2", roundDoubleToBFloat);
  add("__truncsfbf2", roundFloatToBFloat);
  return symbols;
}
