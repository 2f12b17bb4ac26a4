// Spells every op that computes a whole tensor as linalg.generic, with pads,
// slices and reshapes around it where it needs them.

#include "Generics.h"
#include "raddle/Core/Analysis/Independence.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_CONVERTTOGENERICS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

using Values = SmallVector<Value>;

static bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

static Value getSize(ImplicitLocOpBuilder &b, Value tensor, int64_t dim) {
  return b.createOrFold<tensor::DimOp>(tensor, dim);
}

static Values getIndices(ImplicitLocOpBuilder &b, int64_t rank) {
  Values indices;
  for (int64_t dim = 0; dim < rank; ++dim)
    indices.push_back(linalg::IndexOp::create(b, dim));
  return indices;
}

//===----------------------------------------------------------------------===//
// Structured ops
//===----------------------------------------------------------------------===//

/// Cuts the ties to tensors that give only a shape, so that they can die.
static void forgetUnreadOperands(ImplicitLocOpBuilder &b,
                                 linalg::GenericOp op) {
  if (isInParallelRegion(op))
    return;
  b.setInsertionPoint(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (isTensor(value) && !isSparse(value.getType()) &&
        !value.getDefiningOp<tensor::EmptyOp>() &&
        op.getMatchingBlockArgument(&operand).use_empty() &&
        (op.isDpsInput(&operand) || overwrites(op, operand)))
      operand.set(buildEmptyLike(b, value, getElementTypeOrSelf(value)));
  }
}

/// Such as a schedule that the user set.
static SmallVector<NamedAttribute> getOwnAttributes(Operation *op) {
  return llvm::filter_to_vector(
      op->getDiscardableAttrs(), [](NamedAttribute attribute) {
        return attribute.getName().strref().starts_with("raddle.");
      });
}

static Values convertStructured(ImplicitLocOpBuilder &b, linalg::LinalgOp op) {
  auto generic = linalg::GenericOp::create(
      b, op->getResultTypes(), op.getDpsInputs(), op.getDpsInits(),
      op.getIndexingMapsArray(), op.getIteratorTypesArray());
  generic.getRegion().takeBody(op->getRegion(0));
  generic->setDiscardableAttrs(getOwnAttributes(op));
  // Named ops build their bodies with no location.
  generic.getBody()->walk([&](Operation *nested) {
    if (isa<UnknownLoc>(nested->getLoc()))
      nested->setLoc(op.getLoc());
  });
  forgetUnreadOperands(b, generic);
  return generic.getResults();
}

static Values convertSoftmax(ImplicitLocOpBuilder &b, linalg::SoftmaxOp op) {
  Value input = op.getInput();
  auto type = cast<RankedTensorType>(input.getType());
  Type stored = type.getElementType();
  auto wide = cast<FloatType>(stored.isF64() ? stored : b.getF32Type());
  auto convert = [&](Value value, Type to) {
    return convertScalarToDtype(b, b.getLoc(), value, to,
                                /*isUnsignedCast=*/false);
  };

  AffineMap all = b.getMultiDimIdentityMap(type.getRank());
  AffineMap row = all.dropResult(op.getDimension());
  SmallVector<OpFoldResult> rows = tensor::getMixedSizes(b, b.getLoc(), input);
  rows.erase(rows.begin() + op.getDimension());
  auto fillRows = [&](const APFloat &start) {
    Value scalar = arith::ConstantFloatOp::create(b, wide, start);
    return buildFill(b, scalar, tensor::EmptyOp::create(b, rows, wide));
  };

  Value lowest =
      fillRows(APFloat::getInf(wide.getFloatSemantics(), /*Negative=*/true));
  Value top = buildGeneric(b, input, lowest, {all, row}, [&](ValueRange x) {
    return arith::MaximumFOp::create(b, x[1], convert(x[0], wide));
  });
  top.getDefiningOp()->setDiscardableAttrs(getOwnAttributes(op));
  Value powers = buildGeneric(b, {input, top}, buildEmptyLike(b, input, wide),
                              {all, row, all}, [&](ValueRange x) {
                                Value shifted = arith::SubFOp::create(
                                    b, convert(x[0], wide), x[1]);
                                return math::ExpOp::create(b, shifted);
                              });
  Value zeros = fillRows(APFloat::getZero(wide.getFloatSemantics()));
  Value sum = buildGeneric(b, powers, zeros, {all, row}, [&](ValueRange x) {
    return arith::AddFOp::create(b, x[1], x[0]);
  });
  Type resultElement = getElementTypeOrSelf(op.getOutput());
  Value result = isInParallelRegion(op)
                     ? op.getOutput()
                     : buildEmptyLike(b, op.getOutput(), resultElement);
  return {buildGeneric(
      b, {powers, sum}, result, {all, row, all}, [&](ValueRange x) {
        return convert(arith::DivFOp::create(b, x[0], x[1]), resultElement);
      })};
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

namespace {
/// The form between a plain and a packed tensor: each tile's dimension comes
/// right after the dimension that counts those tiles.
struct SplitForm {
  template <typename PackingOp>
  SplitForm(PackingOp op, int64_t plainRank) {
    ArrayRef<int64_t> order = op.getOuterDimsPerm();
    ArrayRef<int64_t> tiled = op.getInnerDimsPos();
    for (int64_t dim = 0; dim < plainRank; ++dim) {
      ReassociationIndices &group = groups.emplace_back();
      auto add = [&](int64_t packedDim) {
        group.push_back(static_cast<int64_t>(packedDims.size()));
        packedDims.push_back(packedDim);
      };
      add(order.empty() ? dim : llvm::find(order, dim) - order.begin());
      if (const auto *tile = llvm::find(tiled, dim); tile != tiled.end())
        add(plainRank + (tile - tiled.begin()));
    }
  }

  /// The dimensions of this form that make up each plain dimension.
  SmallVector<ReassociationIndices> groups;
  /// Where each dimension of this form lies in the packed tensor.
  SmallVector<int64_t> packedDims;
};
} // namespace

/// Dimension `i` of `init` is dimension `sourceDims[i]` of `source`.
static Value buildTranspose(ImplicitLocOpBuilder &b, Value source, Value init,
                            ArrayRef<int64_t> sourceDims) {
  AffineMap same = b.getMultiDimIdentityMap(sourceDims.size());
  AffineMap read = inversePermutation(
      AffineMap::getPermutationMap(sourceDims, b.getContext()));
  return buildGeneric(b, source, init, {read, same},
                      [](ValueRange x) { return x[0]; });
}

/// The packed tensor's sizes stand for the tiles from here on.
template <typename PackingOp>
static void checkTiles(ImplicitLocOpBuilder &b, PackingOp op, Value packed,
                       int64_t plainRank) {
  for (auto [number, tile] : llvm::enumerate(op.getMixedTiles())) {
    Value same = b.createOrFold<arith::CmpIOp>(
        arith::CmpIPredicate::eq,
        getValueOrCreateConstantIndexOp(b, b.getLoc(), tile),
        getSize(b, packed, plainRank + number));
    cf::AssertOp::create(b, same,
                         "sizes disagree: the packed tensor has other tiles");
  }
}

static Values convertPack(ImplicitLocOpBuilder &b, linalg::PackOp op) {
  Value source = op.getSource();
  Value dest = op.getDest();
  Type element = getElementTypeOrSelf(source);
  checkTiles(b, op, dest, op.getSourceRank());
  SplitForm split(op, op.getSourceRank());
  SmallVector<OpFoldResult> sizes = applyPermutation(
      tensor::getMixedSizes(b, b.getLoc(), dest), split.packedDims);
  auto splitType =
      RankedTensorType::get(decomposeMixedValues(sizes).first, element);
  RankedTensorType wholeTiles =
      tensor::CollapseShapeOp::inferCollapsedType(splitType, split.groups);

  if (Value padding = op.getPaddingValue()) {
    SmallVector<OpFoldResult> high;
    for (auto [dim, group] : llvm::enumerate(split.groups)) {
      Value size = getSize(b, dest, split.packedDims[group[0]]);
      if (group.size() == 2)
        size = b.createOrFold<arith::MulIOp>(
            size, getSize(b, dest, split.packedDims[group[1]]));
      high.push_back(getAsOpFoldResult(
          b.createOrFold<arith::SubIOp>(size, getSize(b, source, dim))));
    }
    SmallVector<OpFoldResult> low(high.size(), b.getIndexAttr(0));
    source = tensor::PadOp::create(b, Type(), source, low, high, padding);
  }
  Value tiles = tensor::ExpandShapeOp::create(
      b, splitType, castTensor(b, source, wholeTiles), split.groups, sizes);
  Value init = isInParallelRegion(op) ? dest : buildEmptyLike(b, dest, element);
  return {buildTranspose(b, tiles, init,
                         invertPermutationVector(split.packedDims))};
}

static Values convertUnPack(ImplicitLocOpBuilder &b, linalg::UnPackOp op) {
  Value source = op.getSource();
  checkTiles(b, op, source, op.getDestRank());
  SplitForm split(op, op.getDestRank());
  Value init = tensor::EmptyOp::create(
      b,
      applyPermutation(tensor::getMixedSizes(b, b.getLoc(), source),
                       split.packedDims),
      getElementTypeOrSelf(source));
  Value plain = tensor::CollapseShapeOp::create(
      b, buildTranspose(b, source, init, split.packedDims), split.groups);
  SmallVector<OpFoldResult> zeros(op.getDestRank(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> ones(op.getDestRank(), b.getIndexAttr(1));
  Value cut = tensor::ExtractSliceOp::create(
      b, plain, zeros, tensor::getMixedSizes(b, b.getLoc(), op.getDest()),
      ones);
  return {castTensor(b, cut, op.getDest().getType())};
}

//===----------------------------------------------------------------------===//
// Ops of the tensor dialect
//===----------------------------------------------------------------------===//

static Values convertSplat(ImplicitLocOpBuilder &b, tensor::SplatOp op) {
  Value init = tensor::EmptyOp::create(b, op.getType(), op.getDynamicSizes());
  return {buildFill(b, op.getInput(), init)};
}

static Values convertGenerate(ImplicitLocOpBuilder &b, tensor::GenerateOp op) {
  Value init = tensor::EmptyOp::create(b, op.getType(), op.getDynamicExtents());
  return {buildMap(b, {}, init, [&](ValueRange) {
    Block &body = op.getBody().front();
    IRMapping mapping;
    mapping.map(body.getArguments(), getIndices(b, body.getNumArguments()));
    for (Operation &nested : body.without_terminator())
      b.clone(nested, mapping);
    return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
  })};
}

static Values convertBitcast(ImplicitLocOpBuilder &b, tensor::BitcastOp op) {
  Type element = getElementTypeOrSelf(op.getType());
  Value init = buildEmptyLike(b, op.getSource(), element);
  Value result = buildMap(b, op.getSource(), init, [&](ValueRange x) {
    return arith::BitcastOp::create(b, element, x[0]);
  });
  return {castTensor(b, result, op.getType())};
}

/// Positions divide only by what is positive. So along a stride that is known
/// only at run time, the slice is walked upward and the source turned to match.
static std::optional<Values> convertInsert(ImplicitLocOpBuilder &b,
                                           tensor::InsertSliceOp op) {
  if (op.getStrides().empty() || isInParallelRegion(op) ||
      isSparse(op.getSourceType()) || isSparse(op.getType()))
    return std::nullopt;
  using enum arith::CmpIPredicate;
  auto asValue = [&](OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  };
  Value zero = asValue(b.getIndexAttr(0));
  Value one = asValue(b.getIndexAttr(1));
  SmallVector<OpFoldResult> offsets = op.getMixedOffsets();
  SmallVector<OpFoldResult> strides = op.getMixedStrides();
  SmallVector<OpFoldResult> starts, steps;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, offset, size, stride] :
       llvm::enumerate(offsets, op.getMixedSizes(), strides)) {
    OpFoldResult start = b.getIndexAttr(0);
    OpFoldResult step = b.getIndexAttr(1);
    if (auto given = dyn_cast<Value>(stride)) {
      Value last = b.createOrFold<arith::SubIOp>(asValue(size), one);
      given = arith::SelectOp::create(
          b, arith::CmpIOp::create(b, sgt, last, zero), given, one);
      Value falls = arith::CmpIOp::create(b, slt, given, zero);
      Value first = arith::SelectOp::create(b, falls, last, zero);
      Value sign =
          arith::SelectOp::create(b, falls, asValue(b.getIndexAttr(-1)), one);
      offset = b.createOrFold<arith::AddIOp>(
          asValue(offset), arith::MulIOp::create(b, first, given));
      stride = b.createOrFold<arith::MulIOp>(given, sign);
      start = first;
      step = sign;
    }
    if (!dropped[dim]) {
      starts.push_back(start);
      steps.push_back(step);
    }
  }
  Value turned = tensor::ExtractSliceOp::create(
      b, op.getSourceType(), op.getSource(), starts,
      tensor::getMixedSizes(b, b.getLoc(), op.getSource()), steps);
  return Values{tensor::InsertSliceOp::create(b, turned, op.getDest(), offsets,
                                              op.getMixedSizes(), strides)};
}

static Value extractIndex(ImplicitLocOpBuilder &b, Value tensor,
                          ValueRange position) {
  Value index = b.createOrFold<tensor::ExtractOp>(tensor, position);
  return getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(),
                                         index);
}

static SmallVector<ReassociationIndices> getOneGroup(int64_t rank) {
  if (rank == 0)
    return {};
  return {llvm::to_vector<2>(llvm::seq(rank))};
}

static Values convertReshape(ImplicitLocOpBuilder &b, tensor::ReshapeOp op) {
  auto from = cast<RankedTensorType>(op.getSource().getType());
  auto to = cast<RankedTensorType>(op.getType());
  Value flat = op.getSource();
  if (from.getRank() == 0)
    flat =
        tensor::ExpandShapeOp::create(b, from.clone({1}), flat, getOneGroup(0));
  else if (from.getRank() > 1)
    flat =
        tensor::CollapseShapeOp::create(b, flat, getOneGroup(from.getRank()));
  flat = castTensor(b, flat,
                    to.clone({to.hasStaticShape() ? to.getNumElements()
                                                  : ShapedType::kDynamic}));
  if (to.getRank() == 0)
    return {tensor::CollapseShapeOp::create(b, to, flat, getOneGroup(0))};
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, size] : llvm::enumerate(to.getShape())) {
    if (ShapedType::isStatic(size)) {
      sizes.push_back(b.getIndexAttr(size));
      continue;
    }
    Value position = arith::ConstantIndexOp::create(b, dim);
    sizes.push_back(extractIndex(b, op.getShape(), position));
  }
  return {tensor::ExpandShapeOp::create(b, to, flat, getOneGroup(to.getRank()),
                                        sizes)};
}

/// Where the point `loops` of a gather's result or a scatter's source lies in
/// the indexed tensor. `loops` runs over the batch, then over one slice.
static Values getIndexedPosition(ImplicitLocOpBuilder &b, Value indices,
                                 ArrayRef<int64_t> indexedDims, int64_t rank,
                                 ValueRange loops) {
  int64_t batchRank = cast<ShapedType>(indices.getType()).getRank() - 1;
  ValueRange slice = loops.drop_front(batchRank);
  bool keepsUnitDims = static_cast<int64_t>(slice.size()) == rank;
  Values position;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const auto *indexed = llvm::find(indexedDims, dim);
    if (indexed == indexedDims.end()) {
      position.push_back(slice.front());
    } else {
      Values at(loops.take_front(batchRank));
      at.push_back(
          arith::ConstantIndexOp::create(b, indexed - indexedDims.begin()));
      position.push_back(extractIndex(b, indices, at));
    }
    if (indexed == indexedDims.end() || keepsUnitDims)
      slice = slice.drop_front();
  }
  return position;
}

static Values convertGather(ImplicitLocOpBuilder &b, tensor::GatherOp op) {
  RankedTensorType source = op.getSource().getType();
  RankedTensorType indices = op.getIndices().getType();
  Values sizes;
  for (int64_t dim = 0; dim + 1 < indices.getRank(); ++dim)
    if (indices.isDynamicDim(dim))
      sizes.push_back(getSize(b, op.getIndices(), dim));
  for (int64_t dim = 0; dim < source.getRank(); ++dim)
    if (source.isDynamicDim(dim) &&
        !llvm::is_contained(op.getGatherDims(), dim))
      sizes.push_back(getSize(b, op.getSource(), dim));
  Value init = tensor::EmptyOp::create(b, op.getType(), sizes);
  return {buildMap(b, {}, init, [&](ValueRange) {
    Values position = getIndexedPosition(b, op.getIndices(), op.getGatherDims(),
                                         source.getRank(),
                                         getIndices(b, op.getType().getRank()));
    return tensor::ExtractOp::create(b, op.getSource(), position);
  })};
}

static Values convertScatter(ImplicitLocOpBuilder &b, tensor::ScatterOp op) {
  int64_t rank = op.getSource().getType().getRank();
  Values zeros(rank, arith::ConstantIndexOp::create(b, 0));
  Values ones(rank, arith::ConstantIndexOp::create(b, 1));
  Values sizes;
  for (int64_t dim = 0; dim < rank; ++dim)
    sizes.push_back(getSize(b, op.getSource(), dim));
  auto insertOne = [&](OpBuilder &nested, Location loc, ValueRange loops,
                       ValueRange dest) -> scf::ValueVector {
    ImplicitLocOpBuilder inner(loc, nested);
    Value element = tensor::ExtractOp::create(inner, op.getSource(), loops);
    return {tensor::InsertOp::create(
        inner, element, dest[0],
        getIndexedPosition(inner, op.getIndices(), op.getScatterDims(),
                           op.getType().getRank(), loops))};
  };
  scf::LoopNest nest = scf::buildLoopNest(b, b.getLoc(), zeros, sizes, ones,
                                          op.getDest(), insertOne);
  // The verifier demands `unique`.
  for (scf::ForOp loop : nest.loops)
    loop->setAttr(kIndependentAttr, b.getUnitAttr());
  return nest.results;
}

//===----------------------------------------------------------------------===//
// Scalar ops on whole tensors
//===----------------------------------------------------------------------===//

/// A choice between two whole tensors, whose dynamic sizes may differ.
static Values convertChoice(ImplicitLocOpBuilder &b, arith::SelectOp op) {
  auto yield = [](Value value) {
    return [value](OpBuilder &nested, Location loc) {
      scf::YieldOp::create(nested, loc, value);
    };
  };
  return scf::IfOp::create(b, op.getCondition(), yield(op.getTrueValue()),
                           yield(op.getFalseValue()))
      .getResults();
}

static Values convertElementwise(ImplicitLocOpBuilder &b, Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && !isTensor(select.getCondition()) &&
      !cast<ShapedType>(select.getType()).hasStaticShape())
    return convertChoice(b, select);

  Values inputs = llvm::filter_to_vector(op->getOperands(), isTensor);
  Values results;
  for (OpResult result : op->getResults()) {
    Value init = buildEmptyLike(b, inputs[0], getElementTypeOrSelf(result));
    Value mapped = buildMap(b, inputs, init, [&](ValueRange elements) {
      IRMapping mapping;
      mapping.map(inputs, elements.drop_back());
      Operation *scalar = b.clone(*op, mapping);
      for (Value value : scalar->getResults())
        value.setType(getElementTypeOrSelf(value));
      return scalar->getResult(result.getResultNumber());
    });
    results.push_back(castTensor(b, mapped, result.getType()));
  }
  return results;
}

/// As code, each element would be a store, which LLVM takes quadratic time for.
static std::optional<Values> convertVectorConstant(ImplicitLocOpBuilder &b,
                                                   arith::ConstantOp op) {
  constexpr int64_t kMaxImmediates = 256;
  auto type = cast<VectorType>(op.getType());
  if (type.getNumElements() <= kMaxImmediates ||
      isa<SplatElementsAttr>(op.getValue()) ||
      op->getParentOfType<linalg::LinalgOp>())
    return std::nullopt;
  auto asTensor = RankedTensorType::get(type.getShape(), type.getElementType());
  TypedAttr elements;
  if (auto dense = dyn_cast<DenseElementsAttr>(op.getValue()))
    elements = dense.reshape(asTensor);
  else if (auto list = dyn_cast<SparseElementsAttr>(op.getValue()))
    elements =
        SparseElementsAttr::get(asTensor, list.getIndices(), list.getValues());
  else
    return std::nullopt;
  Value table = arith::ConstantOp::create(b, elements);
  Values zeros(type.getRank(), arith::ConstantIndexOp::create(b, 0));
  Value padding =
      arith::ConstantOp::create(b, b.getZeroAttr(type.getElementType()));
  return Values{vector::TransferReadOp::create(
      b, type, table, zeros, padding, SmallVector<bool>(type.getRank(), true))};
}

/// Returns what replaces the results of `op`, or nothing if it stays.
static std::optional<Values> convert(ImplicitLocOpBuilder &b, Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    forgetUnreadOperands(b, generic);
    return std::nullopt;
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return convertStructured(b, structured);
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant && isa<VectorType>(constant.getType()))
    return convertVectorConstant(b, constant);
  if (op->getNumResults() == 0 || !llvm::all_of(op->getResults(), isTensor) ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>))
    return std::nullopt;
  if (OpTrait::hasElementwiseMappableTraits(op))
    return convertElementwise(b, op);
  return TypeSwitch<Operation *, std::optional<Values>>(op)
      .Case([&](linalg::SoftmaxOp op) -> std::optional<Values> {
        if (!isa<FloatType>(getElementTypeOrSelf(op.getInput())))
          return std::nullopt;
        return convertSoftmax(b, op);
      })
      .Case([&](linalg::PackOp op) { return convertPack(b, op); })
      .Case([&](linalg::UnPackOp op) { return convertUnPack(b, op); })
      .Case([&](tensor::SplatOp op) { return convertSplat(b, op); })
      .Case([&](tensor::GenerateOp op) { return convertGenerate(b, op); })
      .Case([&](tensor::BitcastOp op) { return convertBitcast(b, op); })
      .Case([&](tensor::InsertSliceOp op) { return convertInsert(b, op); })
      .Case([&](tensor::ReshapeOp op) { return convertReshape(b, op); })
      .Case([&](tensor::GatherOp op) { return convertGather(b, op); })
      .Case([&](tensor::ScatterOp op) { return convertScatter(b, op); })
      .Default([](Operation *) { return std::nullopt; });
}

namespace {
struct ConvertToGenerics
    : raddle::impl::ConvertToGenericsBase<ConvertToGenerics> {
  void runOnOperation() override {
    getOperation().getBody()->walk([](Operation *op) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      if (std::optional<Values> results = convert(b, op)) {
        op->replaceAllUsesWith(*results);
        op->erase();
      }
    });
  }
};
} // namespace
