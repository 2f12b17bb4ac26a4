#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "raddle/Core/Sparse/Code.h"
#include "raddle/Core/Sparse/ExpandTypes.h"
#include "raddle/Stages/Bufferized/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_LOWERSPECIFIERS
#include "raddle/Stages/Bufferized/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using namespace mlir::sparse_tensor;

/// The size of `level` that a specifier was given last.
static Value findSize(Value specifier, uint64_t level) {
  while (auto set = specifier.getDefiningOp<SetStorageSpecifierOp>()) {
    if (set.getLevel() == level)
      return set.getValue();
    specifier = set.getSpecifier();
  }
  Operation *origin = specifier.getDefiningOp();
  if (isa<StorageSpecifierInitOp>(origin))
    return Code(origin).index(0);
  return origin->getOperand(level);
}

namespace {
struct LowerSpecifiers : raddle::impl::LowerSpecifiersBase<LowerSpecifiers> {
  void runOnOperation() override {
    auto isSpecifier = llvm::IsaPred<StorageSpecifierType>;
    auto findOps = [&] {
      SmallVector<Operation *> ops;
      getOperation().walk([&](Operation *op) {
        auto function = dyn_cast<func::FuncOp>(op);
        if (llvm::any_of(op->getOperandTypes(), isSpecifier) ||
            llvm::any_of(op->getResultTypes(), isSpecifier) ||
            (function &&
             llvm::any_of(function.getArgumentTypes(), isSpecifier)))
          ops.push_back(op);
      });
      return ops;
    };
    if (findOps().empty())
      return markAllAnalysesPreserved();
    expandTypes(getOperation(), [&](Type type) {
      auto specifier = dyn_cast<StorageSpecifierType>(type);
      return SmallVector<Type>(specifier ? specifier.getEncoding().getLvlRank()
                                         : 0,
                               IndexType::get(&getContext()));
    });
    SmallVector<Operation *> ops = findOps();
    for (Operation *op : ops) {
      if (auto get = dyn_cast<GetStorageSpecifierOp>(op))
        get.replaceAllUsesWith(findSize(get.getSpecifier(), *get.getLevel()));
      else if (!isSpecifier(op->getResult(0).getType()))
        for (OpResult size : op->getResults())
          size.replaceAllUsesWith(
              findSize(op->getOperand(0), size.getResultNumber()));
    }
    eraseAll(ops);
  }
};
} // namespace
