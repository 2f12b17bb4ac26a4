// Upstream finds the buffer type of a loop's or a branch's value by following
// every path to it, anew for each question, which is exponential in their
// number. This finds all those types at once, and writes each into the program
// as a to_buffer and a to_tensor, where upstream's search ends. They fold away.

#include "Preparation.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
class JoinTypes {
public:
  JoinTypes(const bufferization::BufferizationOptions &options,
            const bufferization::BufferizationState &state)
      : options(options), state(state) {}

  /// Gives each join the type of the first value that reaches it.
  void pin(Region &region);
  /// A join that values of several types reach forgets its layout.
  void settle();

private:
  void pin(Value join);
  MemRefType getType(Value tensor) const {
    auto type = bufferization::getBufferType(tensor, options, state);
    return succeeded(type) ? dyn_cast<MemRefType>(*type) : nullptr;
  }

  const bufferization::BufferizationOptions &options;
  const bufferization::BufferizationState &state;
  SmallVector<bufferization::ToBufferOp> pins;
};
} // namespace

void JoinTypes::pin(Value join) {
  if (!isa<RankedTensorType>(join.getType()) || join.use_empty())
    return;
  SmallVector<OpOperand *> incoming = getIncoming(join);
  if (incoming.empty() || !options.isOpAllowed(incoming.front()->getOwner()))
    return;
  MemRefType type = getType(incoming.front()->get());
  if (!type || !type.isStrided())
    return;
  ImplicitLocOpBuilder b(join.getLoc(), join.getContext());
  b.setInsertionPointAfterValue(join);
  pins.push_back(bufferization::ToBufferOp::create(b, type, join));
  join.replaceAllUsesExcept(
      bufferization::ToTensorOp::create(b, join.getType(), pins.back()),
      pins.back());
}

void JoinTypes::pin(Region &region) {
  for (Block &block : region) {
    for (Value argument : block.getArguments())
      pin(argument);
    for (Operation &op : block) {
      for (Region &inner : op.getRegions())
        pin(inner);
      for (Value result : op.getResults())
        pin(result);
    }
  }
}

void JoinTypes::settle() {
  for (bool changed = true; std::exchange(changed, false);) {
    for (bufferization::ToBufferOp pin : pins) {
      auto type = cast<MemRefType>(pin.getType());
      auto differs = [&](OpOperand *use) {
        return getType(use->get()) != type;
      };
      if (type == forgetLayout(type) ||
          llvm::none_of(getIncoming(pin.getTensor()), differs))
        continue;
      pin->getResult(0).setType(forgetLayout(type));
      changed = true;
    }
  }
}

void raddle::pinJoinTypes(ModuleOp module,
                          const bufferization::BufferizationOptions &options,
                          const bufferization::BufferizationState &state) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (isKernel(function))
      continue;
    JoinTypes types(options, state);
    types.pin(function.getBody());
    types.settle();
  }
}
