// LLVM takes minutes to split a tile into the CPU's vectors, so a tile becomes
// a tensor. A mask, a broadcast and other cheap values are computed where a
// lane is read, since they may span a whole iteration space.

#include "Rewrites.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

/// A larger vector is always a tile. One of more than the least is, if all of
/// its ops allow.
constexpr int64_t kMaxVectorLanes = 4096, kLeastTileLanes = 256;

using Position = SmallVector<Value, 4>;

static bool hasMoreLanes(Type type, int64_t limit) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.getNumElements() > limit;
}

static RankedTensorType getTensorType(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return RankedTensorType::get(vector ? vector.getShape() : ArrayRef<int64_t>(),
                               getElementTypeOrSelf(type));
}

static Position permute(AffineMap map, ValueRange position) {
  return Position(applyPermutationMap<Value>(map, Position(position)));
}

namespace {
/// Rewrites one op. Those before it are still as the program wrote them.
class TileRewriter {
public:
  TileRewriter(Operation *op, int64_t limit)
      : b(op->getLoc(), op), root(op), limit(limit) {}
  LogicalResult rewrite();

private:
  using LaneFn = function_ref<Value(ValueRange)>;

  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Value isBelow(Value lhs, Value rhs,
                arith::CmpIPredicate predicate = arith::CmpIPredicate::ult) {
    return arith::CmpIOp::create(b, predicate, lhs, rhs);
  }
  bool isTile(Type type) const { return hasMoreLanes(type, limit); }
  Value getTensor(Value value);
  Value fromTensor(Value tensor, Type type);
  Value getLane(Value value, ValueRange at);
  Value computeLane(Operation *op, ValueRange at);
  Value computeMaskLane(ArrayRef<OpFoldResult> sizes, ValueRange at);
  Value moveLane(Operation *op, ValueRange at);
  Value overlay(Value part, Value whole, ArrayRef<OpFoldResult> offsets,
                ValueRange at);
  Value generate(Type type, LaneFn lane);
  Value reduce(Value start, ArrayRef<int64_t> sizes, AffineMap kept,
               vector::CombiningKind kind, LaneFn term);
  Value contract(vector::ContractionOp op, Value mask);
  Value widen(Value value, Type type);
  Value locate(VectorTransferOpInterface op, ValueRange at, Position &place);
  Value read(Value source, ValueRange place, Value isLive, Value otherwise);
  Value write(vector::TransferWriteOp op);
  Value gather(vector::GatherOp op, ValueRange at);

  ImplicitLocOpBuilder b;
  Operation *root;
  int64_t limit;
  /// In front of the loops over lanes.
  Operation *anchor = nullptr;
  std::map<SmallVector<void *>, Value> lanes;
};
} // namespace

Value TileRewriter::getTensor(Value value) {
  ImplicitLocOpBuilder outside(b.getLoc(), anchor);
  RankedTensorType type = getTensorType(value.getType());
  if (isTile(value.getType()))
    return UnrealizedConversionCastOp::create(outside, type, value)
        .getResult(0);
  if (!isa<VectorType>(value.getType()))
    return tensor::FromElementsOp::create(outside, type, value);
  Position origin(type.getRank(), arith::ConstantIndexOp::create(outside, 0));
  return vector::TransferWriteOp::create(
             outside, value,
             tensor::EmptyOp::create(outside, type, ValueRange()), origin)
      .getResult();
}

Value TileRewriter::fromTensor(Value tensor, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (isTile(type))
    return UnrealizedConversionCastOp::create(b, type, tensor).getResult(0);
  if (!vector)
    return tensor::ExtractOp::create(b, tensor, ValueRange());
  Position origin(vector.getRank(), index(0));
  return vector::TransferReadOp::create(
      b, vector, tensor, origin,
      Value(arith::ConstantOp::create(b,
                                      b.getZeroAttr(vector.getElementType()))));
}

Value TileRewriter::getLane(Value value, ValueRange at) {
  if (!isa<VectorType>(value.getType()))
    return value;
  SmallVector<void *> key = {value.getAsOpaquePointer()};
  for (Value coordinate : at)
    key.push_back(coordinate.getAsOpaquePointer());
  Value &lane = lanes[key];
  // Work from outside a loop is not done again in it.
  Operation *op = value.getDefiningOp();
  if (!lane && op &&
      (op->getBlock() == root->getBlock() ||
       !op->hasTrait<OpTrait::Elementwise>()))
    lane = computeLane(op, at);
  if (!lane)
    lane = tensor::ExtractOp::create(b, getTensor(value), at);
  return lane;
}

Value TileRewriter::computeMaskLane(ArrayRef<OpFoldResult> sizes,
                                    ValueRange at) {
  Value isSet = arith::ConstantIntOp::create(b, 1, 1);
  for (auto [dim, size] : llvm::enumerate(sizes))
    isSet = arith::AndIOp::create(
        b, isSet,
        isBelow(at.empty() ? index(0) : at[dim],
                getValueOrCreateConstantIndexOp(b, b.getLoc(), size),
                arith::CmpIPredicate::slt));
  return isSet;
}

/// Null if the op's lanes are not cheap.
Value TileRewriter::computeLane(Operation *op, ValueRange at) {
  if (op->getNumResults() != 1)
    return nullptr;
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (SplatElementsAttr splat; matchPattern(op, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
  if (isa<ub::PoisonOp>(op))
    return arith::ConstantOp::create(b, b.getZeroAttr(element));
  if (isa<vector::StepOp>(op))
    return at.front();
  if (auto mask = dyn_cast<vector::CreateMaskOp>(op))
    return computeMaskLane(getAsOpFoldResult(mask.getOperands()), at);
  if (auto mask = dyn_cast<vector::ConstantMaskOp>(op))
    return computeMaskLane(
        getAsIndexOpFoldResult(b.getContext(), mask.getMaskDimSizes()), at);
  if (!op->hasTrait<OpTrait::Elementwise>())
    return moveLane(op, at);
  SmallVector<Value> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return getLane(operand, at); });
  if (isa<vector::FMAOp>(op))
    return math::FmaOp::create(b, operands[0], operands[1], operands[2]);
  return clone(b, op, element, operands)->getResult(0);
}

/// The lane of `whole` after `part` is put into it.
Value TileRewriter::overlay(Value part, Value whole,
                            ArrayRef<OpFoldResult> offsets, ValueRange at) {
  ArrayRef<int64_t> shape = getTensorType(part.getType()).getShape();
  size_t outer = at.size() - shape.size();
  Value isInside = arith::ConstantIntOp::create(b, 1, 1);
  Position inner;
  for (auto [dim, coordinate] : llvm::enumerate(at)) {
    Value own = dim < offsets.size()
                    ? arith::SubIOp::create(b, coordinate,
                                            getValueOrCreateConstantIndexOp(
                                                b, b.getLoc(), offsets[dim]))
                    : coordinate;
    Value fits = isBelow(own, index(dim < outer ? 1 : shape[dim - outer]));
    isInside = arith::AndIOp::create(b, isInside, fits);
    if (dim >= outer)
      inner.push_back(arith::SelectOp::create(b, fits, own, index(0)));
  }
  Value own = getLane(part, inner);
  return arith::SelectOp::create(b, isInside, own, getLane(whole, at));
}

Value TileRewriter::moveLane(Operation *op, ValueRange at) {
  Position from(at);
  auto toIndices = [&](ArrayAttr numbers) {
    return getAsIndexOpFoldResult(
        b.getContext(), extractFromIntegerArrayAttr<int64_t>(numbers));
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](vector::BroadcastOp own) {
        ArrayRef<int64_t> shape = getTensorType(own.getSourceType()).getShape();
        from = at.take_back(shape.size());
        for (auto [coordinate, size] : llvm::zip_equal(from, shape))
          coordinate = size == 1 ? index(0) : coordinate;
        return getLane(own.getSource(), from);
      })
      .Case([&](vector::TransposeOp own) {
        for (auto [coordinate, dim] : llvm::zip_equal(at, own.getPermutation()))
          from[dim] = coordinate;
        return getLane(own.getVector(), from);
      })
      .Case([&](vector::ShapeCastOp own) {
        Value number = index(0);
        for (auto [coordinate, size] :
             llvm::zip_equal(at, own.getType().getShape()))
          number = arith::AddIOp::create(
              b, arith::MulIOp::create(b, number, index(size)), coordinate);
        from.clear();
        for (int64_t size :
             llvm::reverse(own.getSourceVectorType().getShape())) {
          from.insert(from.begin(),
                      arith::RemUIOp::create(b, number, index(size)));
          number = arith::DivUIOp::create(b, number, index(size));
        }
        return getLane(own.getSource(), from);
      })
      .Case([&](vector::ExtractOp own) {
        from = Position(getValueOrCreateConstantIndexOp(
            b, b.getLoc(), own.getMixedPosition()));
        llvm::append_range(from, at);
        return getLane(own.getSource(), from);
      })
      .Case([&](vector::ExtractStridedSliceOp own) {
        for (auto [coordinate, offset] : llvm::zip(
                 from, extractFromIntegerArrayAttr<int64_t>(own.getOffsets())))
          coordinate = arith::AddIOp::create(b, coordinate, index(offset));
        return getLane(own.getSource(), from);
      })
      .Case([&](vector::InsertOp own) {
        return op == root ? overlay(own.getValueToStore(), own.getDest(),
                                    own.getMixedPosition(), at)
                          : nullptr;
      })
      .Case([&](vector::InsertStridedSliceOp own) {
        return op == root ? overlay(own.getValueToStore(), own.getDest(),
                                    toIndices(own.getOffsets()), at)
                          : nullptr;
      })
      .Default(nullptr);
}

static Position getLoopIndices(ImplicitLocOpBuilder &b, size_t rank) {
  Position at;
  for (size_t dim = 0; dim < rank; ++dim)
    at.push_back(linalg::IndexOp::create(b, dim));
  return at;
}

/// Null if `lane` gives null.
Value TileRewriter::generate(Type type, LaneFn lane) {
  RankedTensorType tensor = getTensorType(type);
  Value empty = tensor::EmptyOp::create(b, tensor, ValueRange());
  auto op = linalg::GenericOp::create(
      b, tensor, ValueRange(), empty,
      b.getMultiDimIdentityMap(tensor.getRank()),
      SmallVector<utils::IteratorType>(tensor.getRank(),
                                       utils::IteratorType::parallel));
  anchor = op;
  b.createBlock(&op.getRegion(), {}, tensor.getElementType(), b.getLoc());
  Value value = lane(getLoopIndices(b, tensor.getRank()));
  if (!value)
    return nullptr;
  linalg::YieldOp::create(b, value);
  b.setInsertionPointAfter(op);
  return fromTensor(op.getResult(0), type);
}

/// `kept` gives the loops that the result has.
Value TileRewriter::reduce(Value start, ArrayRef<int64_t> sizes, AffineMap kept,
                           vector::CombiningKind kind, LaneFn term) {
  anchor = root;
  Value init = getTensor(start);
  // These only give the other loops their sizes.
  SmallVector<Value> extents;
  SmallVector<AffineMap> maps;
  SmallVector<utils::IteratorType> iterators(sizes.size(),
                                             utils::IteratorType::parallel);
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (!kept.isFunctionOfDim(dim)) {
      iterators[dim] = utils::IteratorType::reduction;
      extents.push_back(
          tensor::EmptyOp::create(b, ArrayRef(size), b.getI8Type()));
      maps.push_back(AffineMap::get(sizes.size(), 0, b.getAffineDimExpr(dim)));
    }
  maps.push_back(kept);
  auto op = linalg::GenericOp::create(b, init.getType(), extents, init, maps,
                                      iterators);
  anchor = op;
  Block *body = b.createBlock(&op.getRegion());
  for (Value operand : op->getOperands())
    body->addArgument(getElementTypeOrSelf(operand), b.getLoc());
  Value value = term(getLoopIndices(b, sizes.size()));
  linalg::YieldOp::create(
      b, vector::makeArithReduction(b, b.getLoc(), kind, value,
                                    body->getArguments().back()));
  b.setInsertionPointAfter(op);
  return fromTensor(op.getResult(0), start.getType());
}

Value TileRewriter::widen(Value value, Type type) {
  return convertScalarToDtype(b, b.getLoc(), value, type,
                              /*isUnsignedCast=*/false);
}

Value TileRewriter::contract(vector::ContractionOp op, Value mask) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> sizes;
  op.getIterationBounds(sizes);
  Type type = getElementTypeOrSelf(op.getAccType());
  return reduce(
      op.getAcc(), sizes, maps[2], op.getKind(), [&](ValueRange at) -> Value {
        Value lhs = widen(getLane(op.getLhs(), permute(maps[0], at)), type);
        Value rhs = widen(getLane(op.getRhs(), permute(maps[1], at)), type);
        Value product = vector::makeArithReduction(
            b, b.getLoc(), vector::CombiningKind::MUL, lhs, rhs);
        if (!mask)
          return product;
        Value isOn = getLane(mask, at);
        return arith::SelectOp::create(
            b, isOn, product,
            arith::ConstantOp::create(b, getNeutral(op.getKind(), type)));
      });
}

/// Sets `place`, and gives whether the lane moves.
Value TileRewriter::locate(VectorTransferOpInterface op, ValueRange at,
                           Position &place) {
  place = op.getIndices();
  Value isLive = arith::ConstantIntOp::create(b, 1, 1);
  // The mask has the dimensions of the source that move, in the source's order.
  Position inMask;
  for (auto [dim, own] : llvm::enumerate(place))
    if (std::optional<unsigned> moved =
            op.getPermutationMap().getResultPosition(b.getAffineDimExpr(dim))) {
      inMask.push_back(at[*moved]);
      own = arith::AddIOp::create(b, own, at[*moved]);
      isLive = arith::AndIOp::create(
          b, isLive,
          isBelow(own,
                  linalg::createOrFoldDimOp(b, b.getLoc(), op.getBase(), dim)));
    }
  if (!op.getMask())
    return isLive;
  inMask.resize(getTensorType(op.getMask().getType()).getRank(), index(0));
  return arith::AndIOp::create(b, isLive, getLane(op.getMask(), inMask));
}

Value TileRewriter::read(Value source, ValueRange place, Value isLive,
                         Value otherwise) {
  auto branch = scf::IfOp::create(b, otherwise.getType(), isLive,
                                  /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b,
                       isa<TensorType>(source.getType())
                           ? Value(tensor::ExtractOp::create(b, source, place))
                           : memref::LoadOp::create(b, source, place));
  b.setInsertionPointAfter(branch);
  return branch.getResult(0);
}

Value TileRewriter::gather(vector::GatherOp op, ValueRange at) {
  SmallVector<Value> place =
      addOffset(b, op.getBase(), op.getOffsets(), getLane(op.getIndices(), at));
  Value isLive = getLane(op.getMask(), at);
  return read(op.getBase(), place, isLive, getLane(op.getPassThru(), at));
}

/// Gives the written tensor, or the buffer.
Value TileRewriter::write(vector::TransferWriteOp op) {
  ValueRange carried = op->getOperands().slice(1, op->getNumResults());
  Position sizes = llvm::map_to_vector<4>(
      op.getVectorType().getShape(), [&](int64_t size) { return index(size); });
  Position zeros(sizes.size(), index(0)), ones(sizes.size(), index(1));
  anchor = ones.front().getDefiningOp();
  scf::LoopNest nest = scf::buildLoopNest(
      b, b.getLoc(), zeros, sizes, ones, carried,
      [&](OpBuilder &, Location, ValueRange at,
          ValueRange target) -> scf::ValueVector {
        Position place;
        Value isLive = locate(op, at, place);
        Value lane = getLane(op.getVector(), at);
        auto branch = scf::IfOp::create(b, target.getTypes(), isLive,
                                        /*withElseRegion=*/!target.empty());
        b.setInsertionPointToStart(branch.thenBlock());
        if (target.empty()) {
          memref::StoreOp::create(b, lane, op.getBase(), place);
        } else {
          scf::YieldOp::create(
              b, tensor::InsertOp::create(b, lane, target.front(), place)
                     .getResult());
          b.setInsertionPointToStart(branch.elseBlock());
          scf::YieldOp::create(b, target);
        }
        b.setInsertionPointAfter(branch);
        return branch.getResults();
      });
  return carried.empty() ? op.getBase() : nest.results.front();
}

LogicalResult TileRewriter::rewrite() {
  auto masked = dyn_cast<vector::MaskOp>(root);
  Operation *op = masked ? masked.getMaskableOp() : root;
  Type type = op->getNumResults() == 1 ? op->getResult(0).getType() : Type();
  auto reduceLanes = [&](Value source, Value start, ArrayRef<bool> isReduced,
                         vector::CombiningKind kind) {
    SmallVector<AffineExpr> kept;
    for (auto [dim, isGone] : llvm::enumerate(isReduced))
      if (!isGone)
        kept.push_back(b.getAffineDimExpr(dim));
    return reduce(start ? start
                        : arith::ConstantOp::create(b, getNeutral(kind, type)),
                  getTensorType(source.getType()).getShape(),
                  AffineMap::get(isReduced.size(), 0, kept, b.getContext()),
                  kind, [&](ValueRange at) { return getLane(source, at); });
  };
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case([&](vector::ContractionOp own) {
            return contract(own, masked ? masked.getMask() : Value());
          })
          .Case([&](vector::MultiDimReductionOp own) {
            return reduceLanes(own.getSource(), own.getAcc(),
                               own.getReductionMask(), own.getKind());
          })
          .Case([&](vector::ReductionOp own) {
            return reduceLanes(own.getVector(), own.getAcc(), true,
                               own.getKind());
          })
          .Case([&](vector::OuterProductOp own) {
            return generate(type, [&](ValueRange at) {
              Value lhs = getLane(own.getLhs(), at.take_front());
              Value value = vector::makeArithReduction(
                  b, b.getLoc(), vector::CombiningKind::MUL, lhs,
                  getLane(own.getRhs(), at.drop_front()));
              if (!own.getAcc())
                return value;
              Value old = getLane(own.getAcc(), at);
              return vector::makeArithReduction(
                  b, b.getLoc(), own.getKind(), value, old, nullptr,
                  masked ? getLane(masked.getMask(), at) : Value());
            });
          })
          .Case([&](vector::TransferReadOp own) {
            return generate(type, [&](ValueRange at) {
              Position place;
              Value isLive = locate(own, at, place);
              return read(own.getBase(), place, isLive, own.getPadding());
            });
          })
          .Case([&](vector::GatherOp own) {
            return generate(type,
                            [&](ValueRange at) { return gather(own, at); });
          })
          .Case([&](vector::TransferWriteOp own) { return write(own); })
          .Case([&](arith::ConstantOp own) {
            auto values = cast<DenseElementsAttr>(own.getValue());
            return fromTensor(arith::ConstantOp::create(
                                  b, values.reshape(getTensorType(type))),
                              type);
          })
          .Default([&](Operation *) -> Value {
            if (!type || masked)
              return nullptr;
            return generate(type,
                            [&](ValueRange at) { return computeLane(op, at); });
          });
  if (!result)
    return op->emitOpError() << "has no plain loops for a vector of more than "
                             << limit << " elements";
  root->replaceAllUsesWith(
      ValueRange(result).take_front(root->getNumResults()));
  root->erase();
  return success();
}

/// A load or store of a whole tile is a transfer.
static Operation *toTransfer(Operation *op) {
  IRRewriter rewriter(op);
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto load = dyn_cast<vector::LoadOp>(op))
    return rewriter.replaceOpWithNewOp<vector::TransferReadOp>(
        op, load.getType(), load.getBase(), load.getIndices(), std::nullopt);
  if (auto store = dyn_cast<vector::StoreOp>(op))
    return rewriter.replaceOpWithNewOp<vector::TransferWriteOp>(
        op, store.getValueToStore(), store.getBase(), store.getIndices());
  return op;
}

static LogicalResult convertTiles(ModuleOp module, int64_t limit,
                                  bool keepsProducts) {
  auto isTile = [&](Type type) { return hasMoreLanes(type, limit); };
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto masked = dyn_cast<vector::MaskOp>(op);
    auto hasTiles = [&](Operation *own) {
      SmallVector<int64_t> loops;
      if (auto product = dyn_cast<vector::ContractionOp>(own);
          product && !keepsProducts)
        product.getIterationBounds(loops);
      return ShapedType::getNumElements(loops) > limit ||
             llvm::any_of(own->getOperandTypes(), isTile) ||
             llvm::any_of(own->getResultTypes(), isTile);
    };
    if (llvm::is_contained({"arith", "math", "ub", "vector"},
                           op->getName().getDialectNamespace()) &&
        (hasTiles(op) || (masked && hasTiles(masked.getMaskableOp()))))
      ops.push_back(op);
    return masked ? WalkResult::skip() : WalkResult::advance();
  });
  if (ops.empty())
    return success();
  module.getContext()->loadDialect<math::MathDialect>();
  for (Operation *op : llvm::reverse(ops)) {
    if (isOpTriviallyDead(op))
      op->erase();
    else if (failed(TileRewriter(toTransfer(op), limit).rewrite()))
      return failure();
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](VectorType type) -> Type {
    return isTile(type) ? Type(getTensorType(type)) : type;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  module.walk([](UnrealizedConversionCastOp op) {
    if (op.getOperandTypes() == op.getResultTypes())
      IRRewriter(op).replaceOp(op, op.getOperands());
  });
  return success();
}

static bool canConvertAll(ModuleOp module, int64_t limit) {
  auto find = [&](Operation *op) {
    return WalkResult(
        failure(llvm::any_of(op->getResultTypes(), [&](Type type) {
          return hasMoreLanes(type, limit);
        })));
  };
  if (!module.walk(find).wasInterrupted())
    return true;
  ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
  OwningOpRef<ModuleOp> trial = module.clone();
  return succeeded(convertTiles(*trial, limit, /*keepsProducts=*/false)) &&
         succeeded(verify(*trial));
}

LogicalResult raddle::convertTilesToTensors(ModuleOp module,
                                            bool keepsProducts) {
  // Upstream loads and stores only rows.
  module.walk([](Operation *op) {
    if (isa<vector::LoadOp, vector::StoreOp>(op) &&
        cast<VectorType>(op->getNumResults() != 0 ? op->getResult(0).getType()
                                                  : op->getOperand(0).getType())
                .getRank() > 1)
      toTransfer(op);
  });
  bool takesLeast = !keepsProducts && canConvertAll(module, kLeastTileLanes);
  return convertTiles(module, takesLeast ? kLeastTileLanes : kMaxVectorLanes,
                      keepsProducts);
}
