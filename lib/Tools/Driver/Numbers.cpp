#include "Numbers.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::raddle;
using llvm::Error;

bool raddle::fitsFloat(double value, FloatType type) {
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  if (std::isnan(value))
    return APFloat::semanticsHasNaN(semantics);
  if (value <= 0 && !APFloat::semanticsHasSignedRepr(semantics))
    return false;
  if (std::isinf(value))
    return APFloat::semanticsHasInf(semantics);
  double largest = APFloat::getLargest(semantics).convertToDouble();
  if (std::abs(value) <= largest)
    return true;
  // A type with no infinity and no NaN clamps in silence. Half of the value
  // rounds in the same way, and has room to show by how much.
  APFloat half(std::abs(value) / 2);
  bool isInexact = false;
  half.convert(semantics, APFloat::rmNearestTiesToEven, &isInexact);
  return half.convertToDouble() <= largest / 2;
}

static APInt toAPInt(WideInteger value) {
  return APInt(
      128, {static_cast<uint64_t>(value), static_cast<uint64_t>(value >> 64)});
}

namespace {
/// Adds up one part, real or imaginary, of the entries at one place.
class Adder {
public:
  Adder(const ListedEntries &entries, Array &array);
  Error add(ArrayRef<size_t> group, int64_t part, int64_t number);

private:
  double getReal(size_t entry, int64_t part) const {
    return entries.reals.empty()
               ? static_cast<double>(entries.integers[entry])
               : entries.reals[entries.isComplex ? (2 * entry) + part : entry];
  }
  Error addReals(ArrayRef<size_t> group, int64_t part, int64_t number);
  Error addIntegers(ArrayRef<size_t> group, int64_t part, int64_t number);
  Error refuse(ArrayRef<size_t> group, StringRef value) const;

  const ListedEntries &entries;
  Array &array;
  bool isUnsigned;
};
} // namespace

Adder::Adder(const ListedEntries &entries, Array &array)
    : entries(entries), array(array) {
  Type type = array.getNumberType();
  unsigned bits = array.getNumberBits();
  // A signless type has either sign, but one for the whole matrix. An entry
  // decides that, so that a sum cannot wrap.
  auto needsAllBits = [bits](auto value) {
    return value >= static_cast<decltype(value)>(WideInteger{1} << (bits - 1));
  };
  isUnsigned = type.isUnsignedInteger() || bits == 1 ||
               (type.isSignlessInteger() &&
                (llvm::any_of(entries.integers, needsAllBits) ||
                 llvm::any_of(entries.reals, needsAllBits)));
}

Error Adder::refuse(ArrayRef<size_t> group, StringRef value) const {
  size_t rank = entries.shape.size();
  auto place = ArrayRef(entries.coordinates).slice(group[0] * rank, rank);
  Type type = array.getNumberType();
  std::string problem = llvm::formatv("does not fit {0}", type);
  if (type.isIntOrIndex())
    problem =
        llvm::formatv("is no {0}integer of {1} bits",
                      isUnsigned ? "unsigned " : "", array.getNumberBits());
  return llvm::createStringError(llvm::formatv(
      "the {0} at index [{1}] is {2}, which {3}",
      group.size() == 1 ? "value" : "sum of the entries",
      llvm::join(llvm::map_range(place, llvm::itostr), ", "), value, problem));
}

static std::string formatReal(long double value) {
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%.17Lg", value);
  return text;
}

Error Adder::addReals(ArrayRef<size_t> group, int64_t part, int64_t number) {
  // Its wider exponent tells an overflow from an infinite entry.
  long double sum = -0.0;
  for (size_t entry : group)
    sum += getReal(entry, part);
  auto value = static_cast<double>(sum);
  if (std::isinf(value) != std::isinf(sum) ||
      !fitsFloat(value, cast<FloatType>(array.getNumberType())))
    return refuse(group, formatReal(sum));
  array.setFloat(number, value);
  return Error::success();
}

Error Adder::addIntegers(ArrayRef<size_t> group, int64_t part, int64_t number) {
  unsigned bits = array.getNumberBits();
  WideInteger sum = 0;
  for (size_t entry : group) {
    double real = getReal(entry, part);
    if (std::abs(real) > 0x1p64 || real != std::trunc(real))
      return refuse(entry, formatReal(real));
    WideInteger value = entries.reals.empty() ? entries.integers[entry]
                                              : static_cast<WideInteger>(real);
    sum = bits == 1 ? sum | value : sum + value;
  }
  APInt wide = toAPInt(sum);
  if (isUnsigned ? !wide.isIntN(bits) : !wide.isSignedIntN(bits))
    return refuse(group, llvm::toString(wide, 10, /*Signed=*/true));
  array.setBits(number, wide.trunc(bits));
  return Error::success();
}

Error Adder::add(ArrayRef<size_t> group, int64_t part, int64_t number) {
  if (entries.isBoolean) {
    // As in SciPy, their sum is a logical or.
    const size_t *truth = llvm::find_if(
        group, [&](size_t entry) { return entries.integers[entry] != 0; });
    group = truth == group.end() ? group.take_front() : ArrayRef(*truth);
  }
  return isa<FloatType>(array.getNumberType())
             ? addReals(group, part, number)
             : addIntegers(group, part, number);
}

Error raddle::sumEntries(const ListedEntries &entries,
                         ArrayRef<int64_t> slotOfEntry, Array &array) {
  int64_t parts = isa<ComplexType>(array.getElementType()) ? 2 : 1;
  if (entries.isComplex && parts == 1)
    return llvm::createStringError("its values are complex");
  std::vector<size_t> order(slotOfEntry.size());
  std::iota(order.begin(), order.end(), 0);
  if (!llvm::is_sorted(slotOfEntry))
    llvm::sort(order, [&](size_t lhs, size_t rhs) {
      return std::pair(slotOfEntry[lhs], lhs) <
             std::pair(slotOfEntry[rhs], rhs);
    });

  Adder adder(entries, array);
  for (ArrayRef<size_t> rest = order; !rest.empty();) {
    int64_t slot = slotOfEntry[rest.front()];
    ArrayRef<size_t> group = rest.take_while(
        [&](size_t entry) { return slotOfEntry[entry] == slot; });
    rest = rest.drop_front(group.size());
    for (int64_t part = 0; part <= entries.isComplex; ++part)
      if (Error error = adder.add(group, part, (slot * parts) + part))
        return error;
  }
  return Error::success();
}
