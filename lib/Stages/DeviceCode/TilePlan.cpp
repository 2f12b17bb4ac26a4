#include "TilePlan.h"

#include "Lanes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Chips/Chip.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

/// A change of layout must fit in every chip's shared memory.
constexpr int64_t kMaxTileBytes = 32 << 10;
/// More would not fit in a block's registers.
constexpr int64_t kMaxTileElements = 8192;
/// Sizes and counters times factors of this many bits stay far from wrapping.
constexpr unsigned kMaxFactorBits = 20;
constexpr unsigned kMaxIndexDepth = 64;

SmallVector<int64_t> raddle::roundUpShape(ArrayRef<int64_t> shape) {
  return llvm::to_vector_of<int64_t>(
      llvm::map_range(shape, llvm::PowerOf2Ceil));
}

vector::ContractionOp raddle::getContraction(Operation *op) {
  auto mask = dyn_cast<vector::MaskOp>(op);
  return dyn_cast_if_present<vector::ContractionOp>(mask ? mask.getMaskableOp()
                                                         : op);
}

ParallelNest::Axis raddle::getAxis(scf::ForOp loop) {
  return ParallelNest(loop).getAxes().front();
}

static bool canTileReduction(Operation *op) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  return type.isIntOrFloat() && type.getIntOrFloatBitWidth() >= 8;
}

static bool widensTo(Type from, Type to) {
  return from == to ||
         (from.isIntOrFloat() && from.isInteger() == to.isInteger() &&
          from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth());
}

static bool canTileAccess(const LaneAccess &access) {
  auto type = cast<MemRefType>(access.buffer.getType());
  if (!type.isStrided())
    return false;
  if (getLaneShape(access.data).empty())
    return !access.mask;
  if (access.offsets && type.getRank() != 1 &&
      (type.getRank() == 0 || !isContiguous(type) ||
       !type.isLastDimUnitStride()))
    return false;
  return !type.getElementType().isIndex() &&
         !(access.mask && llvm::is_contained(access.dims, std::nullopt));
}

/// The distributor treats an `index` as a position: a polynomial.
static bool canTileElementwise(Operation *op) {
  auto isIndex = [](Type type) { return getElementTypeOrSelf(type).isIndex(); };
  if (llvm::none_of(op->getOperandTypes(), isIndex) &&
      llvm::none_of(op->getResultTypes(), isIndex))
    return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
           isa<vector::FMAOp>(op);
  if (isa<arith::IndexCastOp>(op))
    return !getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp,
             arith::MaxSIOp, arith::DivSIOp, arith::RemSIOp, arith::CmpIOp,
             arith::SelectOp>(op);
}

static bool canTileOp(Operation *op) {
  if (std::optional<LaneAccess> access = describeAccess(op))
    return canTileAccess(*access);
  if (vector::ContractionOp contraction = getContraction(op))
    return canTileReduction(op) &&
           contraction.getKind() == vector::CombiningKind::ADD &&
           llvm::all_of(contraction->getOperandTypes(), [&](Type type) {
             return widensTo(getElementTypeOrSelf(type),
                             getElementTypeOrSelf(contraction.getAcc()));
           });
  auto dropUnits = [](Value vector) {
    return llvm::filter_to_vector(getLaneShape(vector),
                                  [](int64_t size) { return size != 1; });
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case([](arith::ConstantOp constant) {
        return isa<IntegerAttr, FloatAttr, SplatElementsAttr>(
            constant.getValue());
      })
      .Case<vector::CreateMaskOp, vector::ConstantMaskOp>(
          [](auto mask) { return !getLaneShape(mask).empty(); })
      .Case<vector::BroadcastOp, vector::TransposeOp, vector::StepOp,
            memref::SubViewOp, ub::PoisonOp, cf::AssertOp>(
          [](auto) { return true; })
      .Case(
          [](memref::DimOp dim) { return dim.getConstantIndex().has_value(); })
      .Case([&](vector::ShapeCastOp cast) {
        return dropUnits(cast) == dropUnits(cast.getSource());
      })
      .Case<vector::MultiDimReductionOp, vector::ReductionOp>(canTileReduction)
      .Case([](scf::ForOp loop) {
        return loop.getInductionVar().getType().isIndex() &&
               !loop.getUnsignedCmp() &&
               llvm::none_of(loop.getResultTypes(), [](Type type) {
                 return isa<MemRefType>(type) ||
                        getElementTypeOrSelf(type).isIndex();
               });
      })
      .Default([](Operation *other) {
        return other->hasTrait<OpTrait::Elementwise>() &&
               other->getNumResults() == 1 &&
               !isa<MemRefType>(other->getResult(0).getType()) &&
               canTileElementwise(other);
      });
}

const HostBuffer &TilePlan::getHostBuffer(Value view) const {
  while (ops.contains(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  return buffers.find(view)->second;
}

/// Bounds the constants in an index that is made of sizes and counters. Any
/// other has 64 bits.
unsigned TilePlan::countFactorBits(Value index, unsigned depth) const {
  if (APInt known; matchPattern(index, m_ConstantInt(&known)))
    return known.abs().ceilLogBase2() * !known.isZero();
  if (auto found = factorBits.find(index); found != factorBits.end())
    return found->second;
  if (depth == kMaxIndexDepth)
    return 64;
  unsigned most = 0;
  unsigned sum = 0;
  auto count = [&](OpFoldResult part) {
    auto value = dyn_cast<Value>(part);
    if (value && !getElementTypeOrSelf(value).isIndex())
      return;
    unsigned own = value ? countFactorBits(value, depth + 1)
                         : APInt(64, getConstantIntValue(part).value_or(0))
                               .abs()
                               .getActiveBits();
    most = std::max(most, own);
    sum += own;
  };
  Operation *op = index.getDefiningOp();
  unsigned bits = 64;
  if (isa_and_present<memref::DimOp, memref::ExtractStridedMetadataOp,
                      vector::StepOp>(op)) {
    bits = 0;
  } else if (isa_and_present<
                 arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp,
                 arith::MaxSIOp, arith::DivSIOp, arith::RemSIOp,
                 arith::CeilDivSIOp, arith::FloorDivSIOp, arith::SelectOp,
                 vector::BroadcastOp, vector::ShapeCastOp, vector::TransposeOp>(
                 op)) {
    for (Value operand : op->getOperands())
      count(operand);
    bits = isa<arith::MulIOp>(op) ? std::min(sum, 64U) : most;
  } else if (Operation *loop = index.getParentBlock()->getParentOp();
             !op && isa<scf::ForOp, scf::ForallOp, scf::ParallelOp>(loop)) {
    // No loop has so many trips that its end matters.
    for (const ParallelNest::Axis &axis : ParallelNest(loop).getAxes())
      if (axis.variable == index) {
        count(axis.first);
        count(axis.step);
        bits = most;
      }
  }
  return factorBits[index] = bits;
}

bool TilePlan::mayBeHuge(Value index) const {
  APInt known;
  return matchPattern(index, m_ConstantInt(&known))
             ? !known.isSignedIntN(60)
             : countFactorBits(index, 0) > kMaxFactorBits;
}

bool TilePlan::refuse(Operation *op, StringRef why) {
  if (!refusal.op)
    refusal = {op, why};
  return false;
}

bool TilePlan::isFromHost(Value value) const {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    return !ops.contains(owner) &&
           !(nest && nest->getRoot()->isAncestor(owner));
  }
  return !ops.contains(value.getDefiningOp());
}

bool TilePlan::addOperand(Value operand, const BufferAliases &aliases) {
  if (!isFromHost(operand))
    return true;
  if (isa<MemRefType>(operand.getType())) {
    buffers.try_emplace(operand);
    return true;
  }
  Operation *producer = operand.getDefiningOp();
  if (!isa<VectorType>(operand.getType()) &&
      !isa_and_present<arith::ConstantOp>(producer))
    return true;
  if (!producer || !isFreeOp(producer) || !add(producer, aliases))
    return false;
  imports.push_back(producer);
  return true;
}

bool TilePlan::addLoop(scf::ForOp loop, const BufferAliases &aliases) {
  for (Value bound : loop->getOperands().take_front(3))
    if (!getConstantIntValue(bound) && !isFromHost(bound))
      return refuse(loop, "its bounds are not known before the launch");
  if (std::optional<ParallelNest> inner = ParallelNest::match(loop, aliases);
      inner && !nest && inner->boundPoints().value_or(kWarpSize) >= kWarpSize)
    return refuse(loop, "the threads share its iterations instead");
  for (Operation &op : loop.getBody()->without_terminator())
    if (!add(&op, aliases))
      return false;
  return llvm::all_of(loop.getYieldedValues(), [&](Value value) {
    return addOperand(value, aliases) ||
           refuse(loop, "it takes a vector from the host");
  });
}

bool raddle::onlyFeedsChecks(Operation *op) {
  return !op->use_empty() && llvm::all_of(op->getUsers(), getAssertedLanes);
}

bool TilePlan::add(Operation *op, const BufferAliases &aliases) {
  if (!canTileOp(op) && !onlyFeedsChecks(op))
    return refuse(op, "it has no form on tiles, so each thread runs it whole");
  SmallVector<Value> operands = op->getOperands();
  auto count = [&](ArrayRef<int64_t> shape) {
    double own = 1;
    for (int64_t size : roundUpShape(shape))
      own *= static_cast<double>(size);
    elements = static_cast<int64_t>(
        std::clamp<double>(own, static_cast<double>(elements), INT32_MAX));
  };
  if (vector::ContractionOp contraction = getContraction(op)) {
    llvm::append_range(operands, contraction->getOperands());
    SmallVector<int64_t> space;
    contraction.getIterationBounds(space);
    count(space);
  }
  for (Value value : llvm::concat<Value>(operands, op->getResults())) {
    Type type = getElementTypeOrSelf(value);
    if (!type.isIntOrIndexOrFloat() || getStorageBytes(type) > 8)
      return refuse(op, "a tile cannot hold its type");
    if (!isa<VectorType>(value.getType()))
      continue;
    count(getLaneShape(value));
    if (!type.isIndex())
      elementBytes = std::max(elementBytes, getStorageBytes(type));
  }
  if (elements > std::min(kMaxTileElements, kMaxTileBytes / elementBytes))
    return refuse(op, "its vectors are larger than a tile");
  for (Value operand : operands)
    if (!addOperand(operand, aliases))
      return refuse(op, "it takes a vector from the host");
  ops.insert(op);
  auto loop = dyn_cast<scf::ForOp>(op);
  return !loop || addLoop(loop, aliases);
}

/// A buffer that is written must have one name, or it would seem read-only.
bool TilePlan::tellsBuffersApart(const BufferAliases &aliases) {
  for (Operation *op : ops) {
    std::optional<LaneAccess> access = describeAccess(op);
    if (!access || op->getNumResults() != 0)
      continue;
    const HostBuffer *written = &getHostBuffer(access->buffer);
    for (const auto &[other, own] : buffers)
      if (&own != written && aliases.mayAlias(other, access->buffer))
        return refuse(op, "its buffer may overlap another");
  }
  return true;
}

void TilePlan::wantAligned(Value index) {
  if (!index || getConstantIntValue(index) || !wanted.insert(index).second)
    return;
  if (isFromHost(index)) {
    alignments.insert(index);
    return;
  }
  SmallVector<ParallelNest::Axis> axes;
  if (scf::ForOp loop = scf::getForInductionVarOwner(index))
    axes = {getAxis(loop)};
  else if (nest)
    axes = nest->getAxes();
  for (const ParallelNest::Axis &axis : axes)
    if (axis.variable == index) {
      wantAligned(dyn_cast<Value>(axis.first));
      wantAligned(dyn_cast<Value>(axis.step));
    }
  Operation *op = index.getDefiningOp();
  if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    for (Value term : op->getOperands())
      if (!isa<arith::MulIOp>(op) ||
          (isFromHost(term) && llvm::none_of(op->getOperands(), [](Value own) {
             return getConstantIntValue(own).has_value();
           })))
        wantAligned(term);
}

void TilePlan::describeBuffers(ImplicitLocOpBuilder &host) {
  auto toValues = [&](ArrayRef<OpFoldResult> indices) {
    return getValueOrCreateConstantIndexOp(host, host.getLoc(), indices);
  };
  for (auto &[buffer, own] : buffers) {
    auto metadata = memref::ExtractStridedMetadataOp::create(host, buffer);
    own.offset = toValues(metadata.getConstifiedMixedOffset()).front();
    own.sizes = toValues(metadata.getConstifiedMixedSizes());
    own.strides = toValues(metadata.getConstifiedMixedStrides());
    Value end = arith::ConstantIndexOp::create(host, 1);
    for (auto [size, stride] : llvm::zip(own.sizes, own.strides))
      end = host.createOrFold<arith::MaxSIOp>(
          end, host.createOrFold<arith::MulIOp>(size, stride));
    end = host.createOrFold<arith::AddIOp>(end, own.offset);
    MemRefType flat = MemRefType::Builder(cast<MemRefType>(buffer.getType()))
                          .setShape(ShapedType::kDynamic)
                          .setLayout({});
    own.flat = memref::ReinterpretCastOp::create(
        host, flat, metadata.getBaseBuffer(), host.getIndexAttr(0),
        OpFoldResult(end), OpFoldResult(host.getIndexAttr(1)));
    if (!isAligned(buffer))
      alignments.insert(arith::DivUIOp::create(
          host, memref::ExtractAlignedPointerAsIndexOp::create(host, buffer),
          arith::ConstantIndexOp::create(
              host, getStorageBytes(flat.getElementType()))));
  }
  for (Operation *op : ops) {
    if (auto view = dyn_cast<memref::SubViewOp>(op);
        view && view.getSourceType().getRank() != 0)
      wantAligned(dyn_cast<Value>(view.getMixedOffsets().back()));
    std::optional<LaneAccess> access = describeAccess(op);
    if (!access || access->dims.empty())
      continue;
    const HostBuffer &buffer = getHostBuffer(access->buffer);
    wantAligned(buffer.offset);
    for (Value stride : buffer.strides)
      wantAligned(stride);
    if (!access->indices.empty())
      wantAligned(access->indices.back());
  }
}

std::optional<TilePlan> TilePlan::make(ArrayRef<Operation *> ops,
                                       const BufferAliases &aliases,
                                       Obstacle &obstacle) {
  TilePlan plan;
  if (ops.size() == 1)
    plan.nest = ParallelNest::match(ops.front(), aliases);
  plan.body = plan.nest ? plan.nest->getOps() : llvm::to_vector(ops);
  if (!llvm::all_of(plan.body,
                    [&](Operation *op) { return plan.add(op, aliases); }) ||
      plan.elements == 0 || !plan.tellsBuffersApart(aliases)) {
    obstacle = plan.refusal;
    return std::nullopt;
  }

  ImplicitLocOpBuilder host(ops.front()->getLoc(), ops.front());
  plan.describeBuffers(host);
  return plan;
}
