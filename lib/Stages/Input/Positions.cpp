#include "Positions.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// Past these a value is a leaf.
constexpr unsigned kMaxDepth = 256;
constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxFactors = 8;
constexpr int64_t kMaxCoefficient = int64_t{1} << 40;

static bool isModerate(const Poly &poly) {
  auto fits = [](int64_t n) {
    return -kMaxCoefficient <= n && n <= kMaxCoefficient;
  };
  return poly.getTerms().size() <= kMaxTerms && fits(poly.getConstant()) &&
         llvm::all_of(poly.getTerms(), [&](const Poly::Term &term) {
           return term.factors.size() <= kMaxFactors && fits(term.coefficient);
         });
}

bool Positions::isInScope(Value value) const {
  return scope && scope->isAncestor(value.getParentRegion()->getParentOp());
}

Poly Positions::addLeaf(Value value, std::optional<int64_t> dim) {
  Poly leaf = space.addLeaf(dim ? Interval::nonNegative() : Interval(),
                            isInScope(value) ? kOpaque : 0);
  leaves[*leaf.asAtom()] = {value, dim};
  return leaf;
}

std::optional<Poly> Positions::derive(Value value) {
  using Result = std::optional<Poly>;
  if (std::optional<int64_t> known = getConstantIntValue(value))
    return Poly(*known);
  Operation *op = value.getDefiningOp();
  if (!op || !value.getType().isIndex())
    return std::nullopt;
  return TypeSwitch<Operation *, Result>(op)
      .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp>([&](auto) {
        Poly lhs = get(op->getOperand(0));
        Poly rhs = get(op->getOperand(1));
        return isa<arith::MulIOp>(op)   ? lhs * rhs
               : isa<arith::AddIOp>(op) ? lhs + rhs
                                        : lhs - rhs;
      })
      .Case([&](arith::IndexCastOp cast) {
        return cast.getIn().getType().getIntOrFloatBitWidth() <= 64
                   ? Result(get(cast.getIn()))
                   : std::nullopt;
      })
      .Case<tensor::DimOp, memref::DimOp>([&](auto size) -> Result {
        auto type = cast<ShapedType>(size.getSource().getType());
        int64_t dim = size.getConstantIndex().value_or(-1);
        if (!type.hasRank() || dim < 0 || dim >= type.getRank())
          return std::nullopt;
        return getSize(size.getSource(), dim);
      })
      .Default(std::nullopt);
}

Poly Positions::get(OpFoldResult integer) {
  auto value = dyn_cast<Value>(integer);
  if (!value)
    return *getConstantIntValue(integer);
  if (auto known = values.find(value); known != values.end())
    return known->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Poly> poly = depth < kMaxDepth ? derive(value) : std::nullopt;
  if (!poly || !isModerate(*poly))
    poly = addLeaf(value, std::nullopt);
  return values[value] = *poly;
}

std::optional<Poly> Positions::deriveSize(Value shaped, int64_t dim) {
  using Result = std::optional<Poly>;
  Operation *op = shaped.getDefiningOp();
  if (!op)
    return std::nullopt;
  return TypeSwitch<Operation *, Result>(op)
      .Case<tensor::EmptyOp, memref::AllocOp>(
          [&](auto empty) { return get(empty.getMixedSizes()[dim]); })
      .Case<tensor::CastOp, memref::CastOp, bufferization::ToTensorOp,
            bufferization::ToBufferOp>([&](auto) {
        Value source = op->getOperand(0);
        return cast<ShapedType>(source.getType()).hasRank()
                   ? Result(getSize(source, dim))
                   : std::nullopt;
      })
      .Case<tensor::ExtractSliceOp, memref::SubViewOp>([&](auto slice) {
        // Only sizes of 1 are dropped, so the dynamic ones keep their order.
        return get(slice.getSizes()[slice.getType().getDynamicDimIndex(dim)]);
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return get(expand.getMixedOutputShape()[dim]);
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        ReassociationIndices group = collapse.getReassociationIndices()[dim];
        return product(llvm::map_to_vector(group, [&](int64_t own) {
          return getSize(collapse.getSrc(), own);
        }));
      })
      .Case([&](tensor::PadOp pad) {
        return getSize(pad.getSource(), dim) + get(pad.getMixedLowPad()[dim]) +
               get(pad.getMixedHighPad()[dim]);
      })
      .Case([&](DestinationStyleOpInterface update) {
        return getSize(update.getTiedOpOperand(cast<OpResult>(shaped))->get(),
                       dim);
      })
      .Default(std::nullopt);
}

Poly Positions::getSize(Value shaped, int64_t dim) {
  auto type = cast<ShapedType>(shaped.getType());
  if (!type.isDynamicDim(dim))
    return type.getDimSize(dim);
  if (auto known = sizes.find({shaped, dim}); known != sizes.end())
    return known->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Poly> poly =
      depth < kMaxDepth ? deriveSize(shaped, dim) : std::nullopt;
  if (!poly || !isModerate(*poly))
    poly = addLeaf(shaped, dim);
  if (!isInScope(shaped))
    knownSizes.insert(*poly);
  return sizes[{shaped, dim}] = *poly;
}

Value Positions::emit(ImplicitLocOpBuilder &b, const Poly &poly,
                      const Counters &counters) const {
  auto emitAtom = [&](AtomId id) -> Value {
    if (auto counter = counters.find(id); counter != counters.end())
      return counter->second;
    if (const IndexSpace::Atom &atom = space.getAtom(id); atom.isQuotient) {
      Value numerator = emit(b, atom.numerator, counters);
      return b.createOrFold<arith::FloorDivSIOp>(
          numerator, emit(b, atom.denominator, counters));
    }
    auto [value, dim] = leaves.at(id);
    if (dim)
      return linalg::createOrFoldDimOp(b, b.getLoc(), value, *dim);
    return getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(),
                                           value);
  };
  Value sum = arith::ConstantIndexOp::create(b, poly.getConstant());
  for (const Poly::Term &term : poly.getTerms()) {
    Value part = arith::ConstantIndexOp::create(b, term.coefficient);
    for (AtomId id : term.factors)
      part = b.createOrFold<arith::MulIOp>(emitAtom(id), part);
    sum = b.createOrFold<arith::AddIOp>(part, sum);
  }
  return sum;
}
