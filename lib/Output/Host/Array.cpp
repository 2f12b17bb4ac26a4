#include "raddle/Output/Host/Array.h"

#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cmath>

using namespace mlir;
using namespace mlir::raddle;

/// An array with more elements is printed in part.
constexpr int64_t kMostElementsPrinted = 1000;
constexpr int64_t kElementsPrintedAtEachEnd = 3;

static Type getNumberType(Type elementType) {
  auto complex = dyn_cast<ComplexType>(elementType);
  return complex ? complex.getElementType() : elementType;
}

bool raddle::isArrayElement(Type type) {
  Type number = getNumberType(type);
  return number.isIndex() ||
         (number.isIntOrFloat() && number.getIntOrFloatBitWidth() > 0 &&
          number.getIntOrFloatBitWidth() <= 64);
}

std::string raddle::formatShape(ArrayRef<int64_t> shape) {
  return llvm::join(llvm::map_range(shape, llvm::itostr), "x");
}

void raddle::forEachStrided(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                            function_ref<void(int64_t, int64_t)> visit) {
  SmallVector<int64_t> indices(shape.size());
  int64_t strided = 0;
  for (int64_t dense = 0, end = ShapedType::getNumElements(shape); dense < end;
       ++dense) {
    visit(dense, strided);
    for (size_t dim = shape.size(); dim-- > 0;) {
      strided += strides[dim];
      if (++indices[dim] < shape[dim])
        break;
      strided -= strides[dim] * std::exchange(indices[dim], 0);
    }
  }
}

Array::Array(Type elementType, ArrayRef<int64_t> shape)
    : Array(elementType, shape,
            std::vector<char>(ShapedType::getNumElements(shape) *
                              getStorageBytes(elementType))) {}

Array::Array(Type elementType, ArrayRef<int64_t> shape, std::vector<char> bytes)
    : elementType(elementType), numberType(::getNumberType(elementType)),
      numberBits(numberType.isIndex() ? 64
                                      : numberType.getIntOrFloatBitWidth()),
      numberBytes(getStorageBytes(numberType)), shape(shape),
      bytes(std::move(bytes)) {}

APInt Array::getBits(int64_t number) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[number * numberBytes], numberBytes);
  return APInt(64, bits).trunc(numberBits);
}

void Array::setBits(int64_t number, const APInt &bits) {
  std::memcpy(&bytes[number * numberBytes], bits.getRawData(), numberBytes);
}

static APFloat roundTo(const llvm::fltSemantics &semantics, APFloat value) {
  bool inexact = false;
  value.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
  return value;
}

double Array::getFloat(int64_t number) const {
  APInt bits = getBits(number);
  if (numberBits == 32)
    return bits.bitsToFloat();
  APFloat value(cast<FloatType>(numberType).getFloatSemantics(), bits);
  return roundTo(APFloat::IEEEdouble(), value).convertToDouble();
}

void Array::setFloat(int64_t number, double value) {
  if (numberBits == 32)
    return setBits(number, APInt::floatToBits(static_cast<float>(value)));
  setBits(number, roundTo(cast<FloatType>(numberType).getFloatSemantics(),
                          APFloat(value))
                      .bitcastToAPInt());
}

void Array::clearUnusedBits() {
  if (numberBits == 8 * numberBytes)
    return;
  for (int64_t number = 0; number < getNumNumbers(); ++number)
    setBits(number, getBits(number));
}

std::string Array::formatNumber(int64_t number) const {
  APInt bits = getBits(number);
  if (numberType.isInteger(1))
    return bits.isZero() ? "false" : "true";
  auto floatType = dyn_cast<FloatType>(numberType);
  if (!floatType)
    return llvm::toString(bits, 10, !numberType.isUnsignedInteger());
  double value = getFloat(number);
  if (std::isnan(value))
    return "nan";
  // Six digits keep round numbers such as 1000 out of scientific notation.
  std::array<char, 32> text{};
  for (int digits = 6; digits <= 17; ++digits) {
    std::snprintf(text.data(), text.size(), "%.*g", digits, value);
    APFloat parsed(std::strtod(text.data(), nullptr));
    if (roundTo(floatType.getFloatSemantics(), parsed).bitcastToAPInt() == bits)
      break;
  }
  return text.data();
}

std::string Array::formatElement(int64_t element) const {
  if (elementType == numberType)
    return formatNumber(element);
  return "(" + formatNumber(2 * element) + ", " +
         formatNumber(2 * element + 1) + ")";
}

void Array::printDimension(raw_ostream &os, size_t dim, int64_t first) const {
  if (dim == shape.size()) {
    os << formatElement(first);
    return;
  }
  bool abridge = getNumElements() > kMostElementsPrinted;
  int64_t stride = ShapedType::getNumElements(getShape().drop_front(dim + 1));
  std::string separator =
      dim + 1 == shape.size() ? ", " : ",\n" + std::string(dim + 1, ' ');
  os << '[';
  for (int64_t index = 0; index < shape[dim]; ++index) {
    if (index != 0)
      os << separator;
    if (abridge && index == kElementsPrintedAtEachEnd &&
        shape[dim] > 2 * kElementsPrintedAtEachEnd) {
      os << "..." << separator;
      index = shape[dim] - kElementsPrintedAtEachEnd;
    }
    printDimension(os, dim + 1, first + index * stride);
  }
  os << ']';
}

void Array::print(raw_ostream &os) const {
  if (bytes.empty())
    os << "[]";
  else
    printDimension(os, 0, 0);
}
