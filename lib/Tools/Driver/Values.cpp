#include "Values.h"

#include "Compression.h"
#include "FileFormat.h"
#include "Numbers.h"
#include "SparseValues.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

#include <unistd.h>

#include <random>

using namespace mlir;
using namespace mlir::raddle;
using llvm::createStringError;
using llvm::Expected;

static ArrayRef<int64_t> getDeclaredShape(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.getShape() : ArrayRef<int64_t>();
}

static std::string describeShape(ArrayRef<int64_t> shape) {
  return shape.empty() ? "no dimensions" : "shape " + formatShape(shape);
}

static llvm::Error verifyShape(Type type, ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> declared = getDeclaredShape(type);
  if (declared.size() != shape.size())
    return createStringError(
        llvm::formatv("it has rank {0} ({1}), expected rank {2}", shape.size(),
                      describeShape(shape), declared.size()));
  for (auto [dim, expected, size] : llvm::enumerate(declared, shape))
    if (ShapedType::isStatic(expected) && expected != size)
      return createStringError(
          llvm::formatv("it has {0}, expected size {1} in dimension {2}",
                        describeShape(shape), expected, dim));
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

static DType getDType(Type element) {
  int64_t bytes = getStorageBytes(element);
  auto isNumPyFloat = llvm::IsaPred<Float16Type, Float32Type, Float64Type>;
  if (element.isInteger(1))
    return {'b', bytes};
  if (element.isIntOrIndex())
    return {element.isUnsignedInteger() ? 'u' : 'i', bytes};
  if (isNumPyFloat(element))
    return {'f', bytes};
  auto complex = dyn_cast<ComplexType>(element);
  if (complex && isa<Float32Type, Float64Type>(complex.getElementType()))
    return {'c', bytes};
  return {'V', bytes};
}

static bool accepts(Type element, DType dtype) {
  DType own = getDType(element);
  if (own.kind == 'i' && element.isSignlessIntOrIndex() && dtype.kind == 'u')
    return dtype.bytes == own.bytes;
  // ml_dtypes writes float8_e5m2 as a one-byte float.
  return dtype == own ||
         (isa<Float8E5M2Type>(element) && dtype == DType{'f', 1});
}

/// Checks that each stored integer fits a type that is narrower than its dtype.
static llvm::Error verifyRange(const Array &array, DType dtype) {
  unsigned bits = array.getNumberBits();
  if (!array.getElementType().isInteger() || bits == 8 * dtype.bytes)
    return llvm::Error::success();
  Array wide(IntegerType::get(array.getElementType().getContext(),
                              8 * dtype.bytes,
                              dtype.kind == 'i' ? IntegerType::Signed
                                                : IntegerType::Unsigned),
             array.getShape(), array.getBytes().vec());
  bool signless = array.getElementType().isSignlessInteger();
  for (int64_t index = 0; index < wide.getNumNumbers(); ++index) {
    APInt value = wide.getBits(index);
    bool fitsSigned = dtype.kind == 'i' && value.isSignedIntN(bits);
    bool fitsUnsigned = (signless || dtype.kind != 'i') && value.isIntN(bits);
    if (!fitsSigned && !fitsUnsigned)
      return createStringError(
          llvm::formatv("element {0} is {1}, which does not fit in {2} bits",
                        index, wide.formatElement(index), bits));
  }
  return llvm::Error::success();
}

static Expected<Array> adoptArray(NpyArray stored, Type type) {
  Type element = getElementTypeOrSelf(type);
  if (!accepts(element, stored.dtype))
    return createStringError(llvm::formatv(
        "it has dtype {0}, expected {1}{2}", stored.dtype.getName(),
        getDType(element).getName(),
        getDType(element).kind == 'V' ? " (as ml_dtypes saves it)" : ""));
  if (llvm::Error error = verifyShape(type, stored.shape))
    return error;
  if (stored.dtype.kind == 'b')
    for (char &byte : stored.bytes)
      byte = byte != 0;
  Array array(element, stored.shape, std::move(stored.bytes));
  if (llvm::Error error = verifyRange(array, stored.dtype))
    return error;
  array.clearUnusedBits();
  return array;
}

/// An input as its source gives it. An array has the argument's element type.
using Given = std::variant<Array, ListedEntries>;

static Expected<Given> readNpyFile(StringRef path, Type type) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return createStringError("cannot read it: " + file.getError().message());
  Expected<NpyArray> stored = parseNpy((*file)->getBuffer());
  if (!stored)
    return stored.takeError();
  return adoptArray(std::move(*stored), type);
}

static Expected<Given> readNpzFile(StringRef path, Type type) {
  Expected<NpzContents> contents = readNpz(path.str());
  if (!contents)
    return contents.takeError();
  if (auto *stored = std::get_if<NpyArray>(&*contents))
    return adoptArray(std::move(*stored), type);
  return std::get<ListedEntries>(std::move(*contents));
}

static Expected<Given> readMatrixMarketFile(StringRef path) {
  Expected<std::string> text = readGzip(path.str());
  if (!text)
    return text.takeError();
  return parseMatrixMarket(*text);
}

void raddle::writeNpy(raw_ostream &os, const Array &array) {
  DType dtype = getDType(array.getElementType());
  writeNpyHeader(os, dtype, array.getShape());
  if (dtype.kind != 'i' || array.getNumberBits() == 8 * dtype.bytes) {
    os.write(array.getBytes().data(), array.getBytes().size());
    return;
  }
  for (int64_t index = 0; index < array.getNumNumbers(); ++index) {
    int64_t extended = array.getBits(index).getSExtValue();
    os.write(reinterpret_cast<const char *>(&extended), dtype.bytes);
  }
}

//===----------------------------------------------------------------------===//
// Literals and random data
//===----------------------------------------------------------------------===//

static llvm::Error parseInteger(StringRef text, Array &scalar) {
  Type type = scalar.getElementType();
  unsigned bits = scalar.getNumberBits();
  if (bits == 1 &&
      (text.equals_insensitive("true") || text.equals_insensitive("false")))
    text = text.equals_insensitive("true") ? "1" : "0";
  bool negative = text.consume_front("-");
  if (!negative)
    text.consume_front("+");
  // A leading zero does not mean octal.
  unsigned radix = text.consume_front_insensitive("0x") ? 16 : 10;
  APInt value;
  if (text.getAsInteger(radix, value))
    return createStringError(bits == 1 ? "expected true or false"
                                       : "expected an integer");
  value = value.zext(std::max(value.getBitWidth(), bits) + 1);
  if (negative)
    value.negate();
  bool fitsSigned = !type.isUnsignedInteger() && value.isSignedIntN(bits);
  bool fitsUnsigned =
      !type.isSignedInteger() && !type.isIndex() && value.isIntN(bits);
  if (!fitsSigned && !fitsUnsigned)
    return createStringError("it is out of the type's range");
  scalar.setBits(0, value.trunc(bits));
  return llvm::Error::success();
}

static llvm::Error parseFloat(StringRef text, Array &scalar, int64_t number) {
  APFloat value(cast<FloatType>(scalar.getNumberType()).getFloatSemantics());
  std::string lower = text.trim().lower();
  StringRef plain = lower;
  plain.consume_front("+");
  if (plain.ends_with("infinity"))
    plain = plain.drop_back(5);
  const llvm::fltSemantics &semantics = value.getSemantics();
  if ((plain.ends_with("inf") && !APFloat::semanticsHasInf(semantics)) ||
      (plain.contains("nan") && !APFloat::semanticsHasNaN(semantics)) ||
      (plain.starts_with("-") && !APFloat::semanticsHasSignedRepr(semantics)))
    return createStringError("the type has no such value");
  auto status = value.convertFromString(plain, APFloat::rmNearestTiesToEven);
  if (!status) {
    llvm::consumeError(status.takeError());
    return createStringError("expected a number, as in -1.5 or 2e-3");
  }
  // A type with no infinity and no NaN clamps, and one with no zero rounds up.
  double wide = 0;
  if ((*status & APFloat::opOverflow) ||
      (llvm::to_float(plain, wide) &&
       !fitsFloat(wide, cast<FloatType>(scalar.getNumberType()))))
    return createStringError("it is out of the type's range");
  scalar.setBits(number, value.bitcastToAPInt());
  return llvm::Error::success();
}

static llvm::Error parseScalar(StringRef text, Array &scalar) {
  Type element = scalar.getElementType();
  if (element.isIntOrIndex())
    return parseInteger(text.trim(), scalar);
  if (isa<FloatType>(element))
    return parseFloat(text, scalar, 0);
  if (!isa<FloatType>(scalar.getNumberType()) || !text.consume_front("(") ||
      !text.consume_back(")") || !text.contains(','))
    return createStringError("expected a complex number, as in (1.5,-2)");
  auto [real, imaginary] = text.split(',');
  if (llvm::Error error = parseFloat(real, scalar, 0))
    return error;
  return parseFloat(imaginary, scalar, 1);
}

static Expected<SmallVector<int64_t>> parseRandomShape(StringRef text,
                                                       Type type) {
  if (!text.consume_front(":")) {
    if (ShapedType::isDynamicShape(getDeclaredShape(type)))
      return createStringError(
          "the type is dynamic, so give a shape, as in random:" +
          formatShape(llvm::map_to_vector(
              getDeclaredShape(type), [](int64_t size) -> int64_t {
                return ShapedType::isDynamic(size) ? 37 : size;
              })));
    return llvm::to_vector(getDeclaredShape(type));
  }
  SmallVector<int64_t> shape;
  for (StringRef size : llvm::split(text, 'x'))
    if (size.getAsInteger(10, shape.emplace_back()) || shape.back() < 0)
      return createStringError("expected a shape, as in random:37x129");
  if (llvm::Error error = verifyShape(type, shape))
    return error;
  return shape;
}

/// Rounding to a narrow float is slow. Most draws share their result with all
/// that start with the same bits, and a large array looks those up.
static void drawFloats(Array &array, std::mt19937_64 &generator) {
  constexpr int kLeadingBits = 17;
  auto toFloat = [](uint64_t draw) { return double(draw >> 11) * 0x1p-52 - 1; };
  const int64_t count = array.getNumNumbers();
  std::vector<APInt> edges;
  if (array.getNumberBits() < 32 && count >> kLeadingBits > 4) {
    Array one(array.getNumberType(), {});
    for (uint64_t leading = 0; leading >> kLeadingBits == 0; ++leading) {
      one.setFloat(0, toFloat(leading << (64 - kLeadingBits)));
      edges.push_back(one.getBits(0));
    }
  }
  for (int64_t number = 0; number < count; ++number) {
    uint64_t draw = generator();
    size_t leading = draw >> (64 - kLeadingBits);
    if (leading + 1 < edges.size() && edges[leading] == edges[leading + 1])
      array.setBits(number, edges[leading]);
    else
      array.setFloat(number, toFloat(draw));
  }
}

/// Floats lie in [-1, 1) and integers in [0, 8), the same on every machine.
static Expected<Array> makeRandom(StringRef shapeText, Type type,
                                  uint64_t seed) {
  Expected<SmallVector<int64_t>> shape = parseRandomShape(shapeText, type);
  if (!shape)
    return shape.takeError();
  Type element = getElementTypeOrSelf(type);
  uint64_t bytes = getStorageBytes(element);
  for (int64_t size : *shape)
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, size);
  if (bytes / sysconf(_SC_PAGESIZE) > uint64_t(sysconf(_SC_PHYS_PAGES)))
    return createStringError("it is larger than this machine's memory");

  Array array(element, *shape);
  std::mt19937_64 generator(seed);
  if (isa<FloatType>(array.getNumberType()))
    drawFloats(array, generator);
  else
    for (int64_t number : llvm::seq(array.getNumNumbers()))
      array.setBits(number,
                    APInt(64, generator() >> 61).trunc(array.getNumberBits()));
  return array;
}

static Expected<Given> makeRandomSparse(StringRef shapeText, Type type,
                                        uint64_t seed) {
  Expected<SmallVector<int64_t>> shape = parseRandomShape(shapeText, type);
  if (!shape)
    return shape.takeError();
  return makeRandomEntries(*shape, getElementTypeOrSelf(type), seed);
}

static Expected<Given> readInput(StringRef text, Type type, uint64_t seed) {
  if (text == "random" || text.starts_with("random:")) {
    text.consume_front("random");
    if (isSparse(type))
      return makeRandomSparse(text, type, seed);
    return makeRandom(text, type, seed);
  }
  FileFormat format = getFormatOfName(text);
  if (format == FileFormat::Npz)
    return readNpzFile(text, type);
  if (isMatrixMarket(format) || (isSparse(type) && format != FileFormat::Npy))
    return readMatrixMarketFile(text);
  if (format == FileFormat::Npy || !getDeclaredShape(type).empty())
    return readNpyFile(text, type);
  Array scalar(getElementTypeOrSelf(type), {});
  if (llvm::Error error = parseScalar(text, scalar))
    return error;
  return scalar;
}

static llvm::Error appendInput(StringRef text, Type type, uint64_t seed,
                               std::vector<Array> &arrays) {
  Expected<Given> given = readInput(text, type, seed);
  if (!given)
    return given.takeError();
  if (auto *array = std::get_if<Array>(&*given)) {
    if (!isSparse(type)) {
      arrays.push_back(std::move(*array));
      return llvm::Error::success();
    }
    *given = listNonzeros(*array);
  }

  auto &entries = std::get<ListedEntries>(*given);
  dropUnitDims(entries, getDeclaredShape(type).size());
  if (llvm::Error error = verifyShape(type, entries.shape))
    return error;
  if (!isSparse(type)) {
    Expected<Array> dense = spreadEntries(entries, getElementTypeOrSelf(type));
    if (dense)
      arrays.push_back(std::move(*dense));
    return dense.takeError();
  }
  Expected<std::vector<Array>> flat = packEntries(entries, Format(type));
  if (flat)
    llvm::move(*flat, std::back_inserter(arrays));
  return flat.takeError();
}

LogicalResult raddle::verifySignature(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    if (isSparse(type) && failed(Format::verify(type, function.getLoc())))
      return failure();
    auto vector = dyn_cast<VectorType>(type);
    if (isa<UnrankedTensorType, UnrankedMemRefType>(type) ||
        (vector && vector.isScalable()) ||
        !isArrayElement(getElementTypeOrSelf(type)))
      return function.emitError()
             << "cannot pass " << type
             << " on the command line: the entry function takes and returns "
                "numbers of up to 64 bits, and ranked tensors, memrefs and "
                "vectors of them";
  }
  return success();
}

FailureOr<std::vector<Array>> raddle::readInputs(func::FuncOp function,
                                                 ArrayRef<std::string> values) {
  if (values.size() != function.getNumArguments())
    return function.emitError()
           << "@" << function.getName() << " takes "
           << function.getNumArguments()
           << (function.getNumArguments() == 1 ? " argument" : " arguments")
           << ", but --input was given "
           << (values.size() == 1 ? "once"
                                  : std::to_string(values.size()) + " times");
  std::vector<Array> arrays;
  for (auto [index, text, argument] :
       llvm::enumerate(values, function.getArguments())) {
    Type type = argument.getType();
    if (llvm::Error error = appendInput(text, type, index, arrays))
      return emitError(argument.getLoc())
             << "'" << text << "' does not fit argument " << index
             << ", of type " << type << ": "
             << llvm::toString(std::move(error));
  }
  return arrays;
}
