// One-Shot Bufferize wants one memory space for all that a branch or a loop
// hands on. In a kernel the join takes the narrowest, and the rest is copied.

#include "Preparation.h"

#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using bufferization::AllocTensorOp;
using gpu::AddressSpace;

namespace {
class SpaceJoiner {
public:
  explicit SpaceJoiner(const MemorySpaceFn &policy) : policy(policy) {}

  void visit(Operation *op);

private:
  AddressSpace findSpace(Value tensor);
  void moveTo(OpOperand &use, AddressSpace space);
  void join(Value result, ArrayRef<OpOperand *> sources);
  void keepInPlace(OpOperand &yielded, BlockArgument carried);

  const MemorySpaceFn &policy;
  DenseMap<Value, AddressSpace> joins;
};
} // namespace

AddressSpace SpaceJoiner::findSpace(Value tensor) {
  while (!joins.contains(tensor)) {
    Operation *op = bufferization::getOwnerOfValue(tensor);
    auto result = dyn_cast<OpResult>(tensor);
    auto allocation = dyn_cast<AllocTensorOp>(op);
    auto update = dyn_cast<DestinationStyleOpInterface>(op);
    auto loop = dyn_cast<LoopLikeOpInterface>(op);
    if (allocation && allocation.getMemorySpaceAttr())
      return *readSpace(allocation.getMemorySpaceAttr());
    if (auto view = dyn_cast<bufferization::ToTensorOp>(op))
      return *readSpace(
          cast<BaseMemRefType>(view.getBuffer().getType()).getMemorySpace());
    if (result && update)
      tensor = update.getTiedOpOperand(result)->get();
    else if (OpOperand *init =
                 !loop    ? nullptr
                 : result ? loop.getTiedLoopInit(result)
                          : loop.getTiedLoopInit(cast<BlockArgument>(tensor)))
      tensor = init->get();
    else if (result && op->getNumOperands() != 0 &&
             isa<TensorType>(op->getOperand(0).getType()))
      tensor = op->getOperand(0);
    else
      return readSpace(getDefaultMemorySpace(cast<TensorType>(tensor.getType()),
                                             policy)
                           .value_or(nullptr))
          .value_or(AddressSpace::Global);
  }
  return joins[tensor];
}

void SpaceJoiner::moveTo(OpOperand &use, AddressSpace space) {
  ImplicitLocOpBuilder b(use.getOwner()->getLoc(), use.getOwner());
  auto copy = AllocTensorOp::create(
      b, cast<RankedTensorType>(use.get().getType()), ValueRange(), use.get());
  copy.setMemorySpaceAttr(b.getAttr<gpu::AddressSpaceAttr>(space));
  use.set(copy);
}

void SpaceJoiner::join(Value result, ArrayRef<OpOperand *> sources) {
  if (!isa<RankedTensorType>(result.getType()))
    return;
  AddressSpace narrowest = AddressSpace::Global;
  for (OpOperand *source : sources)
    narrowest = std::max(narrowest, findSpace(source->get()));
  for (OpOperand *source : sources)
    if (findSpace(source->get()) != narrowest)
      moveTo(*source, narrowest);
  joins[result] = narrowest;
}

/// A kernel has one buffer for each allocation, whatever the trip. So a trip
/// hands on a new tensor by writing it over the one that it got.
void SpaceJoiner::keepInPlace(OpOperand &yielded, BlockArgument carried) {
  auto type = cast<RankedTensorType>(carried.getType());
  ImplicitLocOpBuilder b(yielded.getOwner()->getLoc(), yielded.getOwner());
  SmallVector<OpFoldResult> zeros(type.getRank(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> ones(type.getRank(), b.getIndexAttr(1));
  yielded.set(tensor::InsertSliceOp::create(
      b, yielded.get(), carried, zeros,
      getAsIndexOpFoldResult(b.getContext(), type.getShape()), ones));
}

void SpaceJoiner::visit(Operation *op) {
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (auto [number, result] : llvm::enumerate(op->getResults()))
      join(result, {&branch.thenYield()->getOpOperand(number),
                    &branch.elseYield()->getOpOperand(number)});
    return;
  }
  if (isa<arith::SelectOp>(op))
    return join(op->getResult(0), {&op->getOpOperand(1), &op->getOpOperand(2)});

  auto loop = cast<LoopLikeOpInterface>(op);
  for (auto [init, carried, yielded] :
       llvm::zip(loop.getInitsMutable(), loop.getRegionIterArgs(),
                 *loop.getYieldedValuesMutable())) {
    auto type = dyn_cast<RankedTensorType>(carried.getType());
    if (!type)
      continue;
    AddressSpace space =
        std::max(findSpace(init.get()), findSpace(yielded.get()));
    if (space == AddressSpace::Global)
      continue;
    if (findSpace(init.get()) != space)
      moveTo(init, space);
    // The body of an scf.while has what its condition forwards.
    BlockArgument own = carried;
    if (auto outer = dyn_cast<scf::WhileOp>(op)) {
      own = nullptr;
      for (auto [forwarded, argument] : llvm::zip_equal(
               outer.getConditionOp().getArgs(), outer.getAfterArguments()))
        own = forwarded == carried ? argument : own;
    }
    if (type.hasStaticShape() && own)
      keepInPlace(yielded, own);
    else if (findSpace(yielded.get()) != space)
      moveTo(yielded, space);
  }
}

void raddle::joinSpaces(ModuleOp module, const MemorySpaceFn &policy) {
  SpaceJoiner joiner(policy);
  for (auto function : module.getOps<func::FuncOp>())
    if (!isKernel(function))
      function.walk([&](Operation *op) {
        if (isa<scf::IfOp, scf::ForOp, scf::WhileOp, arith::SelectOp>(op) &&
            isInDeviceCode(op))
          joiner.visit(op);
      });
}
