// raddle.sort, by another method than the kernels': each element's rank is the
// number of those that come before it.

#include "Rewrites.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Sparse/Code.h"

using namespace mlir;
using namespace mlir::raddle;

static Num isLess(Code &b, SortOp op, Value lhs, Value rhs) {
  if (op.getDescending())
    std::swap(lhs, rhs);
  if (!isa<FloatType>(lhs.getType()))
    return b.of(arith::CmpIOp::create(b,
                                      op.getIsUnsigned()
                                          ? arith::CmpIPredicate::ult
                                          : arith::CmpIPredicate::slt,
                                      lhs, rhs));
  return b.of(arith::CmpFOp::create(b, arith::CmpFPredicate::ULT, lhs, rhs)) &
         arith::CmpFOp::create(b, arith::CmpFPredicate::ORD, lhs, lhs)
             .getResult();
}

static Values expand(Code &b, SortOp op) {
  Values sizes = b.getSizes(op.getSource());
  Num length = b.of(sizes.pop_back_val());
  auto rank = [&](Num flat, Values results) {
    Num place = flat % length;
    Values row = b.delinearize(flat / length, sizes);
    auto at = [&](Value column) {
      return llvm::to_vector(llvm::concat<const Value>(row, ArrayRef(column)));
    };
    Value own = b.read(op.getSource(), at(place));
    auto tally = [&](Num rival, Values before) -> Values {
      Value other = b.read(op.getSource(), at(rival));
      Num loses = isLess(b, op, other, own) |
                  ((rival < place) & !isLess(b, op, own, other));
      return {choose(loses, b.of(before[0]) + 1, before[0])};
    };
    Num to = b.of(b.loop(b.index(0), length, 1, b.index(0).value, tally)[0]);
    auto insert = [&]() -> Values {
      Value origin = b.convert(place, getElementTypeOrSelf(op.getPlaces()));
      return {tensor::InsertOp::create(b, own, results[0], at(to)),
              tensor::InsertOp::create(b, origin, results[1], at(to))};
    };
    return b.branch(to < op.getCount(), insert, [&] { return results; });
  };
  Values shape = sizes;
  shape.push_back(op.getCount());
  return b.loop(b.index(0), b.product(sizes) * length, 1,
                {b.empty(shape, op.getSorted().getType()),
                 b.empty(shape, op.getPlaces().getType())},
                rank);
}

void raddle::expandSorts(ModuleOp module) {
  module.walk([](SortOp op) {
    Code b(op);
    op.replaceAllUsesWith(expand(b, op));
    op.erase();
  });
}
