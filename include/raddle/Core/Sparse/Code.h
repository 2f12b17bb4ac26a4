// Builds IR from C++ expressions: integer arithmetic, control flow, and lists.
//
// A list is a `tensor<?x...>`. Each function on lists is a few parallel maps,
// so building a new pattern is never left to one thread.

#ifndef RADDLE_CORE_SPARSE_CODE_H
#define RADDLE_CORE_SPARSE_CODE_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::raddle {

class Code;
using Values = SmallVector<Value>;

/// An integer, an index or a truth value. Comparisons are signed, and division
/// is for numbers that are not negative.
struct Num {
  Code *code = nullptr;
  Value value;

  operator Value() const { return value; }
  std::optional<int64_t> getConstant() const;
};

/// The second operand of an operator, which may be a literal.
struct Operand {
  Operand(Num number) : value(number.value) {}
  Operand(Value value) : value(value) {}
  Operand(int64_t literal) : literal(literal) {}

  Value value;
  int64_t literal = 0;
};

Num operator+(Num lhs, Operand rhs);
Num operator-(Num lhs, Operand rhs);
Num operator*(Num lhs, Operand rhs);
Num operator/(Num lhs, Operand rhs);
Num operator%(Num lhs, Operand rhs);
Num operator&(Num lhs, Operand rhs);
Num operator|(Num lhs, Operand rhs);
Num operator<<(Num lhs, Operand rhs);
Num operator<(Num lhs, Operand rhs);
Num operator<=(Num lhs, Operand rhs);
Num operator>(Num lhs, Operand rhs);
Num operator>=(Num lhs, Operand rhs);
Num operator!(Num truth);
Num equal(Num lhs, Operand rhs);
Num least(Num lhs, Operand rhs);
Num greatest(Num lhs, Operand rhs);
Num divideUp(Num lhs, Operand rhs);
/// Also takes values that are no integers.
Num choose(Num condition, Value yes, Value no);

/// Items that were each repeated some number of times.
struct Repeated {
  Num count;
  /// For each copy, its item, and how many copies of that come before it.
  Value items, ranks;
};

class Code : public ImplicitLocOpBuilder {
public:
  explicit Code(Operation *before)
      : ImplicitLocOpBuilder(before->getLoc(), before) {}

  Num of(Value value) { return {this, value}; }
  Num index(int64_t value);
  Num truth(bool value);
  /// Takes integers to have no sign.
  Num resize(Value integer, Type type);
  Num product(ValueRange factors);
  /// The place of `flat` among `sizes`, with the last one fastest.
  Values delinearize(Num flat, ValueRange sizes);
  Num linearize(ValueRange place, ValueRange sizes);
  Values apply(AffineMap map, ValueRange loops);
  /// Whether `lhs` comes before `rhs` in a dictionary.
  Num precedes(ValueRange lhs, ValueRange rhs);
  Num allEqual(ValueRange lhs, ValueRange rhs);

  Value zero(Type element);
  Num isNonzero(Value element);
  Value add(Value lhs, Value rhs);
  Value convert(Value element, Type type);
  void require(Num condition, const Twine &message);

  Values loop(Value first, Value end, int64_t step, ValueRange inits,
              function_ref<Values(Num, Values)> body);
  Values loopWhile(ValueRange inits, function_ref<Num(Values)> condition,
                   function_ref<Values(Values)> body);
  /// Builds only one side if the condition is constant.
  Values branch(Num condition, function_ref<Values()> yes,
                function_ref<Values()> no);
  void when(Num condition, function_ref<void()> yes,
            function_ref<void()> no = nullptr);
  /// The first number from `first` to `end` that is not `isBefore`.
  Num search(Num first, Num end, function_ref<Num(Num)> isBefore);

  Value read(Value tensor, ValueRange place);
  /// An element of a list of integers, as an index.
  Num at(Value list, Value place);
  Values at(ValueRange lists, Value place);
  Values getSizes(Value tensor);
  Value empty(ValueRange sizes, RankedTensorType type);
  Value fill(Value element, ValueRange sizes, RankedTensorType type);
  /// Dimension `i` of the result is dimension `order[i]` of `tensor`.
  Value transpose(Value tensor, ArrayRef<int64_t> order);

  /// Lists of `count` elements each, from a function of their place.
  Values tabulate(Num count, function_ref<Values(Num)> elements);
  Values gather(ValueRange lists, Value places, Num count);
  Repeated repeat(Num count, function_ref<Num(Num)> getCopies);
  Repeated filter(Num count, function_ref<Num(Num)> isKept);
  /// The places of the items in the order of their keys. Ties keep theirs.
  Value sort(Num count, function_ref<Values(Num)> getKeys);
  /// `dest` with each of `values` at its own place.
  Value scatter(Value values, ValueRange places, Num count, Value dest);

private:
  /// How many times `number` can be halved before it is zero.
  Num countBits(Num number);
  Value accumulate(Value list, Num count);
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_SPARSE_CODE_H
