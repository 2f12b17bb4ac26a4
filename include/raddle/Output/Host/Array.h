// An argument or a result in host memory.

#ifndef RADDLE_OUTPUT_HOST_ARRAY_H
#define RADDLE_OUTPUT_HOST_ARRAY_H

#include "mlir/IR/BuiltinTypes.h"

#include <vector>

namespace mlir::raddle {

/// Elements in row-major order, each in `getStorageBytes` bytes. The bits above
/// a narrow element are zero. A scalar has no dimensions.
///
/// A "number" is an element, or the real or imaginary part of a complex one.
class Array {
public:
  /// All zeros.
  Array(Type elementType, ArrayRef<int64_t> shape);
  Array(Type elementType, ArrayRef<int64_t> shape, std::vector<char> bytes);

  Type getElementType() const { return elementType; }
  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getNumElements() const { return ShapedType::getNumElements(shape); }
  ArrayRef<char> getBytes() const { return bytes; }
  MutableArrayRef<char> getBytes() { return bytes; }

  Type getNumberType() const { return numberType; }
  unsigned getNumberBits() const { return numberBits; }
  int64_t getNumNumbers() const { return bytes.size() / numberBytes; }

  APInt getBits(int64_t number) const;
  void setBits(int64_t number, const APInt &bits);
  double getFloat(int64_t number) const;
  /// Rounds to nearest.
  void setFloat(int64_t number, double value);

  /// The same bytes, as elements of another type of that size.
  Array reinterpret(Type type) && { return {type, shape, std::move(bytes)}; }

  /// Zeroes the bits above each narrow element.
  void clearUnusedBits();

  /// With the fewest digits that give the same value back.
  std::string formatElement(int64_t element) const;
  /// As nested lists. The middle of a long dimension is left out.
  void print(raw_ostream &os) const;

private:
  std::string formatNumber(int64_t number) const;
  void printDimension(raw_ostream &os, size_t dim, int64_t first) const;

  Type elementType;
  Type numberType;
  unsigned numberBits;
  int64_t numberBytes;
  SmallVector<int64_t> shape;
  std::vector<char> bytes;
};

/// Whether an Array can hold elements of this type.
bool isArrayElement(Type type);

/// As in "37x129".
std::string formatShape(ArrayRef<int64_t> shape);

/// Calls `visit` for each element in row-major order, with its place in that
/// order and its place under `strides`.
void forEachStrided(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                    function_ref<void(int64_t, int64_t)> visit);

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_HOST_ARRAY_H
