// For each use of a tensor, upstream's analysis visits all of its other uses.
// To learn whether a loop that surely runs reads a tensor, it asks each loop
// inside twice. Both are avoided by showing it a simpler program, in which
// every tensor lives at least as long.

#include "Preparation.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kMaxVisibleUses = 32;
constexpr unsigned kMaxVisibleDepth = 4;

namespace {
/// Finds the uses that neither change a tensor nor hand its memory on.
class Readers {
public:
  Readers(ModuleOp module, const bufferization::BufferizationOptions &options)
      : symbols(module), state(options) {}

  bool onlyReads(OpOperand &use);

private:
  bool isOnlyRead(Value tensor);

  SymbolTable symbols;
  bufferization::AnalysisState state;
  DenseMap<Value, bool> arguments;
};
} // namespace

bool Readers::isOnlyRead(Value tensor) {
  return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    return isTensorView(use.getOwner())
               ? isOnlyRead(use.getOwner()->getResult(0))
               : onlyReads(use);
  });
}

bool Readers::onlyReads(OpOperand &use) {
  Operation *user = use.getOwner();
  if (!state.getOptions().dynCastBufferizableOp(user))
    return false;
  auto call = dyn_cast<func::CallOp>(user);
  if (!call)
    return !isa<bufferization::BufferizationDialect>(user->getDialect()) &&
           !user->hasTrait<OpTrait::IsTerminator>() &&
           !state.bufferizesToMemoryWrite(use) &&
           state.getAliasingValues(use).getNumAliases() == 0;
  auto callee = symbols.lookup<func::FuncOp>(call.getCalleeAttr().getAttr());
  if (!isKernel(callee) || callee.isExternal())
    return false;
  Value argument = callee.getArgument(use.getOperandNumber());
  if (auto known = arguments.find(argument); known != arguments.end())
    return known->second;
  arguments[argument] = false;
  bool reads = isOnlyRead(argument);
  return arguments[argument] = reads;
}

void AnalysisGuard::hide(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  added.push_back(UnrealizedConversionCastOp::create(
      builder, use.getOwner()->getLoc(), use.get().getType(), ValueRange()));
  hidden.emplace_back(&use, use.get());
  use.set(added.back()->getResult(0));
}

/// A write that would spoil a read also spoils any later one. So one read
/// stands for all that come before the last op of `block` that has any.
void AnalysisGuard::hideEarlyReads(Value tensor, ArrayRef<OpOperand *> reads,
                                   Block &block) {
  if (reads.size() <= kMaxVisibleUses)
    return;
  auto getTop = [&](OpOperand *read) {
    return block.findAncestorOpInBlock(*read->getOwner());
  };
  Operation *last = getTop(reads.front());
  for (Operation *top : llvm::map_range(reads, getTop))
    if (last->isBeforeInBlock(top))
      last = top;
  llvm::MapVector<Block *, SmallVector<OpOperand *>> inside;
  size_t numHidden = hidden.size();
  for (OpOperand *read : reads) {
    Block *inner = read->getOwner()->getBlock();
    if (getTop(read) != last) {
      hide(*read);
    } else if (inner != &block) {
      while (inner->getParentOp() != last)
        inner = inner->getParentOp()->getBlock();
      inside[inner].push_back(read);
    }
  }
  OpBuilder builder(last);
  if (hidden.size() != numHidden)
    added.push_back(bufferization::AllocTensorOp::create(
        builder, last->getLoc(), cast<RankedTensorType>(tensor.getType()),
        ValueRange(), tensor));
  for (auto &[inner, own] : inside)
    hideEarlyReads(tensor, own, *inner);
}

static bool isDeepLoop(scf::ForOp loop) {
  for (unsigned depth = 0; loop && depth < kMaxVisibleDepth; ++depth)
    loop = loop->getParentOfType<scf::ForOp>();
  return loop;
}

AnalysisGuard::AnalysisGuard(
    ModuleOp module, const bufferization::BufferizationOptions &options) {
  SmallVector<Value> popular;
  auto note = [&](ValueRange values) {
    for (Value value : values)
      if (isa<RankedTensorType>(value.getType()) &&
          value.hasNUsesOrMore(kMaxVisibleUses))
        popular.push_back(value);
  };
  for (auto function : module.getOps<func::FuncOp>()) {
    if (isKernel(function))
      continue;
    function.walk([&](Block *block) { note(block->getArguments()); });
    function.walk([&](Operation *op) {
      note(op->getResults());
      // A loop that may not run reads what it carries.
      if (auto loop = dyn_cast<scf::ForOp>(op); isDeepLoop(loop))
        hide(loop.getUpperBoundMutable());
    });
  }
  Readers readers(module, options);
  for (Value tensor : popular) {
    Block *block = tensor.getParentBlock();
    SmallVector<OpOperand *> reads;
    for (OpOperand &use : tensor.getUses())
      if (block->findAncestorOpInBlock(*use.getOwner()) &&
          readers.onlyReads(use))
        reads.push_back(&use);
    hideEarlyReads(tensor, reads, *block);
  }
}

void AnalysisGuard::showTensors() {
  llvm::erase_if(hidden, [](std::pair<OpOperand *, Value> entry) {
    if (!isa<TensorType>(entry.second.getType()))
      return false;
    entry.first->set(entry.second);
    return true;
  });
  llvm::erase_if(added, [](Operation *op) {
    if (!op->use_empty())
      return false;
    op->erase();
    return true;
  });
}

AnalysisGuard::~AnalysisGuard() {
  for (auto [use, value] : hidden)
    use->set(value);
  for (Operation *op : added)
    op->erase();
}
