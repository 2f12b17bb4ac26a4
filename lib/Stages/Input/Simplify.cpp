#include "raddle/Core/Builder/Simplify.h"
#include "raddle/Stages/Input/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SIMPLIFY
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct Simplify : raddle::impl::SimplifyBase<Simplify> {
  void runOnOperation() override { simplify(getOperation()); }
};
} // namespace
