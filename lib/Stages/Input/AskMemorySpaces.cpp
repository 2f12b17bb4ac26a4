// Bufferization asks the user's policy for most buffers. Two answers are needed
// before: what a foreign encoding means, and whether a kernel's own tensor lies
// in workgroup or private memory, which keeps the kernel as it was written.

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Sparse/Format.h"
#include "raddle/Stages/Input/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_ASKMEMORYSPACES
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using bufferization::AllocTensorOp;

/// An encoding with no answer stays, and is refused later.
static void translateEncodings(ModuleOp module, const MemorySpaceFn &policy) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](RankedTensorType type) -> Type {
    if (isSparse(type) || readSpace(type.getEncoding()))
      return type;
    std::optional<Attribute> answer = policy(type);
    if (answer && readSpace(*answer) == gpu::AddressSpace::Global)
      return type.dropEncoding();
    return answer ? type.cloneWithEncoding(*answer) : type;
  });
  replacer.addReplacement([&](DenseElementsAttr elements) -> Attribute {
    return elements.reshape(
        cast<ShapedType>(replacer.replace(elements.getType())));
  });
  replacer.addReplacement([&](DenseResourceElementsAttr elements) -> Attribute {
    return DenseResourceElementsAttr::get(
        cast<ShapedType>(replacer.replace(elements.getType())),
        elements.getRawHandle());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

static void askForKernel(Operation *op, const MemorySpaceFn &policy) {
  auto allocation = dyn_cast<AllocTensorOp>(op);
  auto padding = dyn_cast<tensor::PadOp>(op);
  if (!(isa<tensor::EmptyOp>(op) || (padding && padding.getNofold()) ||
        (allocation && !allocation.getCopy() &&
         !allocation.getMemorySpace())) ||
      !isInDeviceCode(op))
    return;
  Value tensor = op->getResult(0);
  auto type = cast<RankedTensorType>(tensor.getType());
  std::optional<Attribute> answer =
      type.getEncoding() ? std::nullopt : policy(type);
  if (!answer || readSpace(*answer) == gpu::AddressSpace::Global)
    return;
  if (allocation)
    return allocation.setMemorySpaceAttr(*answer);
  ImplicitLocOpBuilder b(op->getLoc(), op->getNextNode());
  auto placed = padding ? AllocTensorOp::create(b, type, ValueRange(), tensor)
                        : AllocTensorOp::create(b, type, op->getOperands());
  placed.setMemorySpaceAttr(*answer);
  tensor.replaceAllUsesExcept(placed, placed);
}

namespace {
struct AskMemorySpaces : raddle::impl::AskMemorySpacesBase<AskMemorySpaces> {
  void runOnOperation() override {
    if (!policy)
      return markAllAnalysesPreserved();
    getOperation().walk([&](Operation *op) { askForKernel(op, policy); });
    translateEncodings(getOperation(), policy);
  }

  MemorySpaceFn policy;
};
} // namespace

std::unique_ptr<Pass> raddle::createAskMemorySpaces(MemorySpaceFn policy) {
  auto pass = std::make_unique<AskMemorySpaces>();
  pass->policy = std::move(policy);
  return pass;
}
