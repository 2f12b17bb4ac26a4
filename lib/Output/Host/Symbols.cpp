#include "Symbols.h"

#include "gpu-runtime/HostCalls.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

using namespace mlir;
using namespace raddle_runtime;
using llvm::APFloat;

// These two are exported, since raddle-runner's JIT looks in the process.
extern "C" double raddleWidenFloat(APFloat::Semantics format, uint32_t bits) {
  const llvm::fltSemantics &semantics = APFloat::EnumToSemantics(format);
  return APFloat(semantics,
                 llvm::APInt(APFloat::getSizeInBits(semantics), bits))
      .convertToDouble();
}

extern "C" uint32_t raddleNarrowFloat(APFloat::Semantics format, double value) {
  APFloat rounded(value);
  bool inexact = false;
  rounded.convert(APFloat::EnumToSemantics(format),
                  APFloat::rmNearestTiesToEven, &inexact);
  return rounded.bitcastToAPInt().getZExtValue();
}

// LLVM calls the system's support library to round to bf16, but libgcc has that
// only from version 13. The result is the low half of a float register.
static float roundDoubleToBFloat(double value) {
  return llvm::bit_cast<float>(raddleNarrowFloat(APFloat::S_BFloat, value));
}

static float roundFloatToBFloat(float value) {
  if (std::isnan(value))
    return roundDoubleToBFloat(value);
  auto bits = llvm::bit_cast<uint32_t>(value);
  return llvm::bit_cast<float>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/// What upstream lowers vector.print to.
static void addPrinters(llvm::StringMap<void *> &symbols) {
  auto add = [&](llvm::StringRef name, auto printer) {
    symbols[name] = reinterpret_cast<void *>(+printer);
  };
  add("printI64", [](int64_t value) { llvm::outs() << value; });
  add("printU64", [](uint64_t value) { llvm::outs() << value; });
  add("printF64",
      [](double value) { llvm::outs() << llvm::format("%g", value); });
  add("printF32",
      [](float value) { llvm::outs() << llvm::format("%g", value); });
  add("printF16", [](uint16_t bits) {
    llvm::outs() << llvm::format("%g",
                                 raddleWidenFloat(APFloat::S_IEEEhalf, bits));
  });
  add("printBF16", [](uint16_t bits) {
    llvm::outs() << llvm::format("%g",
                                 raddleWidenFloat(APFloat::S_BFloat, bits));
  });
  add("printString", [](const char *text) { llvm::outs() << text; });
  add("printOpen", [] { llvm::outs() << "( "; });
  add("printClose", [] { llvm::outs() << " )"; });
  add("printComma", [] { llvm::outs() << ", "; });
  add("printNewline", [] { (llvm::outs() << '\n').flush(); });
}

llvm::StringMap<void *> raddle::getHostSymbols() {
  llvm::StringMap<void *> symbols;
  auto add = [&](llvm::StringRef name, auto *function) {
    symbols[name] = reinterpret_cast<void *>(function);
  };
  add("raddleRtAllocate", raddleRtAllocate);
  add("raddleRtCheckStack", raddleRtCheckStack);
  add("raddleRtCopy", raddleRtCopy);
  add("raddleRtGetFailureRecord", raddleRtGetFailureRecord);
  add("raddleRtGetSharedRecord", raddleRtGetSharedRecord);
  add("raddleRtCountMultiprocessors", raddleRtCountMultiprocessors);
  add("raddleRtEncodeTensorMap", raddleRtEncodeTensorMap);
  add("raddleRtFail", raddleRtFail);
  add("raddleRtGetGlobal", raddleRtGetGlobal);
  add("raddleRtLaunch", raddleRtLaunch);
  add("raddleRtRelease", raddleRtRelease);
  add("raddleRtScaleSize", raddleRtScaleSize);
  add("raddleRtSynchronize", raddleRtSynchronize);
  add("raddleNarrowFloat", raddleNarrowFloat);
  add("raddleWidenFloat", raddleWidenFloat);
  add("__truncdfbf2", roundDoubleToBFloat);
  add("__truncsfbf2", roundFloatToBFloat);
  addPrinters(symbols);
  return symbols;
}
