#include "raddle/Core/Builder/Simplify.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/FoldUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Builder/Checks.h"

using namespace mlir;

constexpr StringLiteral kHashAttr = "raddle.hash";

//===----------------------------------------------------------------------===//
// Folding
//===----------------------------------------------------------------------===//

static bool isSafeToFold(Operation *op) {
  if (!raddle::getChecks(op).empty())
    return false;
  if (isa<tensor::DimOp, tensor::RankOp, tensor::ExtractOp, tensor::CastOp,
          memref::DimOp, memref::RankOp>(op))
    return true;
  // Upstream folds complex arithmetic as if it were exact, and had one zero.
  if (isa_and_present<complex::ComplexDialect>(op->getDialect()))
    return isa<complex::ConstantOp, complex::CreateOp, complex::ReOp,
               complex::ImOp>(op);
  auto isShaped = llvm::IsaPred<ShapedType>;
  return op->getNumRegions() == 0 && op->getNumResults() > 0 &&
         llvm::none_of(op->getOperandTypes(), isShaped) &&
         llvm::none_of(op->getResultTypes(), isShaped);
}

/// Lets the body use scalars and splat constants directly.
static void captureUniformInputs(linalg::GenericOp op) {
  OpBuilder b = OpBuilder::atBlockBegin(op.getBody());
  for (OpOperand *input : op.getDpsInputOperands()) {
    Value element = op.getMatchingBlockArgument(input);
    SplatElementsAttr splat;
    if (element.getType() == input->get().getType())
      element.replaceAllUsesWith(input->get());
    else if (element.getType().isSignlessIntOrIndexOrFloat() &&
             matchPattern(input->get(), m_Constant(&splat)))
      element.replaceAllUsesWith(arith::ConstantOp::create(
          b, op.getLoc(), splat.getSplatValue<TypedAttr>()));
  }
}

static void inlineTakenBranch(RewriterBase &rewriter, scf::IfOp op) {
  APInt condition;
  if (!matchPattern(op.getCondition(), m_ConstantInt(&condition)))
    return;
  Region &taken = condition.isOne() ? op.getThenRegion() : op.getElseRegion();
  if (taken.empty())
    return rewriter.eraseOp(op);
  Operation *yield = taken.front().getTerminator();
  rewriter.inlineBlockBefore(&taken.front(), op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

/// Looks through a cast that only forgets the rank.
static void skipUnrankedCast(tensor::CastOp op) {
  auto first = op.getSource().getDefiningOp<tensor::CastOp>();
  if (first && first.getSource().getType() == op.getType())
    op.getSourceMutable().assign(first.getSource());
}

static void foldScalars(RewriterBase &rewriter, Region &body) {
  OperationFolder folder(body.getContext());
  body.walk([](linalg::GenericOp op) { captureUniformInputs(op); });
  body.walk([&](Operation *op) {
    if (auto cast = dyn_cast<tensor::CastOp>(op))
      skipUnrankedCast(cast);
    if (auto choice = dyn_cast<scf::IfOp>(op))
      inlineTakenBranch(rewriter, choice);
    else if (op->hasTrait<OpTrait::ConstantLike>() && isSafeToFold(op))
      folder.insertKnownConstant(op);
    else if (isSafeToFold(op))
      (void)folder.tryToFold(op);
  });
}

/// Erases each assertion that is constant or was made earlier in its block.
static void eraseProvenAsserts(Region &body) {
  DenseSet<std::pair<Block *, Value>> asserted;
  body.walk([&](cf::AssertOp op) {
    if (matchPattern(op.getArg(), m_One()) ||
        !asserted.insert({op->getBlock(), op.getArg()}).second)
      op.erase();
  });
}

//===----------------------------------------------------------------------===//
// Dead code
//===----------------------------------------------------------------------===//

/// The operands whose elements reach a used result or a side effect.
static BitVector findLiveOperands(linalg::GenericOp op) {
  Block *body = op.getBody();
  Operation *yield = body->getTerminator();
  unsigned inputs = op.getNumDpsInputs();
  BitVector live(op->getNumOperands());
  DenseSet<Operation *> seen;
  SmallVector<Value> worklist;
  auto keepOperand = [&](unsigned number) {
    if (!live[number] && number >= inputs)
      worklist.push_back(yield->getOperand(number - inputs));
    live.set(number);
  };
  auto keepOp = [&](Operation *kept) {
    if (seen.insert(kept).second)
      kept->walk([&](Operation *nested) {
        llvm::append_range(worklist, nested->getOperands());
      });
  };

  for (OpResult result : op->getResults())
    if (!result.use_empty())
      keepOperand(inputs + result.getResultNumber());
  // An op that lives only for its assertions still needs an output.
  if (live.none() && op->getNumResults() > 0)
    keepOperand(inputs);
  for (Operation &nested : body->without_terminator())
    if (!wouldOpBeTriviallyDead(&nested))
      keepOp(&nested);
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (value.getParentBlock() != body)
      continue;
    if (auto element = dyn_cast<BlockArgument>(value))
      keepOperand(element.getArgNumber());
    else
      keepOp(value.getDefiningOp());
  }
  return live;
}

/// Drops the dead operands and results of `op`, and returns what is left. A
/// dead operand that alone gives a loop its extent stays, as an input.
static linalg::GenericOp pruneOperands(linalg::GenericOp op) {
  if (!op.hasPureTensorSemantics())
    return op;
  BitVector live = findLiveOperands(op);
  if (live.all())
    return op;

  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  BitVector hasExtent(op.getNumLoops());
  auto addExtents = [&](unsigned number) {
    size_t before = hasExtent.count();
    for (AffineExpr index : maps[number].getResults())
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        hasExtent.set(loop.getPosition());
    return hasExtent.count() > before;
  };
  for (unsigned number : live.set_bits())
    addExtents(number);
  unsigned firstInit = op.getNumDpsInputs();
  SmallVector<unsigned> inputs, inits;
  for (unsigned number = 0; number < live.size(); ++number) {
    if (live[number] && number >= firstInit)
      inits.push_back(number);
    else if (live[number] || addExtents(number))
      inputs.push_back(number);
  }

  SmallVector<Value> operands;
  SmallVector<AffineMap> keptMaps;
  for (unsigned number : llvm::concat<unsigned>(inputs, inits)) {
    operands.push_back(op->getOperand(number));
    keptMaps.push_back(maps[number]);
  }
  ValueRange outputs = ValueRange(operands).take_back(inits.size());
  OpBuilder b(op);
  auto pruned =
      linalg::GenericOp::create(b, op.getLoc(), outputs.getTypes(),
                                ValueRange(operands).take_front(inputs.size()),
                                outputs, keptMaps, op.getIteratorTypesArray());
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (attribute.getName() !=
        linalg::LinalgDialect::kMemoizedIndexingMapsAttrName)
      pruned->setDiscardableAttr(attribute.getName(), attribute.getValue());
  pruned.getRegion().takeBody(op.getRegion());

  Block *body = pruned.getBody();
  Operation *yield = body->getTerminator();
  yield->setOperands(llvm::map_to_vector(inits, [&](unsigned number) {
    return yield->getOperand(number - firstInit);
  }));
  for (Operation &nested : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&nested))
      nested.erase();
  for (unsigned number : llvm::concat<unsigned>(inputs, inits)) {
    BlockArgument old = body->getArgument(number);
    old.replaceAllUsesWith(body->addArgument(old.getType(), old.getLoc()));
  }
  body->eraseArguments(0, live.size());
  for (auto [number, result] : llvm::zip(inits, pruned->getResults()))
    op->getResult(number - firstInit).replaceAllUsesWith(result);
  op.erase();
  return pruned;
}

static void eraseDeadCode(Region &region) {
  for (Block &block : llvm::reverse(region)) {
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
      if (isOpTriviallyDead(op) ||
          (isa<bufferization::AllocTensorOp>(op) && op->use_empty())) {
        op->erase();
        continue;
      }
      if (auto generic = dyn_cast<linalg::GenericOp>(op))
        op = pruneOperands(generic);
      // A mask's one op stays with it.
      if (!isa<vector::MaskOp>(op))
        for (Region &nested : op->getRegions())
          eraseDeadCode(nested);
    }
  }
}

//===----------------------------------------------------------------------===//
// Merging
//===----------------------------------------------------------------------===//

/// Ops that can merge have equal hashes, also before their operands have.
static llvm::hash_code hashDeeply(Operation *op,
                                  DenseMap<Value, size_t> &hashes) {
  size_t operands = 0;
  for (Value operand : op->getOperands())
    operands += hashes.lookup(operand);
  llvm::hash_code hash =
      llvm::hash_combine(op->getName(), op->hashProperties(), operands,
                         llvm::hash_combine_range(op->getResultTypes()));
  // Blocks need not stand in the order of their definitions.
  for (Region &region : op->getRegions()) {
    if (!region.hasOneBlock())
      continue;
    for (BlockArgument argument : region.getArguments())
      hashes[argument] = llvm::hash_combine(hash, argument.getArgNumber());
    for (Operation &inner : region.front())
      hash = llvm::hash_combine(hash, hashDeeply(&inner, hashes));
  }
  for (OpResult result : op->getResults())
    hashes[result] = llvm::hash_combine(hash, result.getResultNumber());
  if (op->getNumRegions() != 0)
    op->setDiscardableAttr(
        kHashAttr, Builder(op).getI64IntegerAttr(static_cast<int64_t>(hash)));
  return hash;
}

/// Upstream's hash leaves regions out, so it compares all pairs of branches on
/// one condition. It does take in attributes.
static void mergeEqualOps(RewriterBase &rewriter, Operation *function) {
  DenseMap<Value, size_t> hashes;
  hashDeeply(function, hashes);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  function->walk([](Operation *op) {
    if (op->getNumRegions() != 0)
      op->removeDiscardableAttr(kHashAttr);
  });
}

void raddle::simplify(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  for (auto function : module.getOps<FunctionOpInterface>()) {
    Region &body = function.getFunctionBody();
    (void)eraseUnreachableBlocks(rewriter, body);
    foldScalars(rewriter, body);
    eraseDeadCode(body);
    mergeEqualOps(rewriter, function);
    // Merged sizes make comparisons between them constant.
    foldScalars(rewriter, body);
    eraseProvenAsserts(body);
    eraseDeadCode(body);
  }
}

void raddle::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
  });
}
