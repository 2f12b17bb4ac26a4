// Finds the bytes of a global's initial value, without a copy where the
// attribute already holds them as they lie in memory.

#include "HostLowering.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "raddle/Core/Dialect/Raddle.h"

#include <map>

using namespace mlir;
using namespace mlir::raddle;

int64_t raddle::getElementBytes(MemRefType type) {
  Type element = type.getElementType();
  if (auto vector = dyn_cast<VectorType>(element)) {
    // LLVM packs the lanes of a row, and pads the row to a power of two.
    int64_t lanes = vector.getRank() == 0 ? 1 : vector.getShape().back();
    Type lane = vector.getElementType();
    int64_t laneBits = lane.isIndex() ? 64 : lane.getIntOrFloatBitWidth();
    return vector.getNumElements() / lanes *
           llvm::PowerOf2Ceil(llvm::divideCeil(lanes * laneBits, 8));
  }
  if (auto nested = dyn_cast<MemRefType>(element))
    return 8 * (3 + 2 * nested.getRank());
  return getStorageBytes(element);
}

static void appendElement(Attribute element, int64_t bytes,
                          std::string &contents) {
  if (auto parts = dyn_cast<ArrayAttr>(element)) {
    for (Attribute part : parts)
      appendElement(part, bytes / 2, contents);
    return;
  }
  auto integer = dyn_cast<IntegerAttr>(element);
  APInt bits = integer ? integer.getValue()
                       : cast<FloatAttr>(element).getValue().bitcastToAPInt();
  bits = bits.zext(8 * bytes);
  contents.append(reinterpret_cast<const char *>(bits.getRawData()), bytes);
}

static FailureOr<StringRef>
getResourceContents(memref::GlobalOp global, DenseResourceElementsAttr value) {
  StringRef key = value.getRawHandle().getKey();
  AsmResourceBlob *blob = value.getRawHandle().getBlob();
  if (!blob)
    return emitError(global.getLoc())
           << "the weights in dense_resource<" << key
           << "> were elided: the file holds no data for them; export the "
              "model with its constants, or make them arguments";
  ArrayRef<char> data = blob->getData();
  size_t expected = value.getNumElements() * getElementBytes(global.getType());
  if (data.size() != expected)
    return emitError(global.getLoc())
           << "dense_resource<" << key << "> holds " << data.size()
           << " bytes, but " << value.getType() << " takes " << expected;
  return StringRef(data.data(), data.size());
}

/// Of entries at one place the first counts, as in MLIR's own reading.
static void listEntries(SparseElementsAttr value, int64_t bytes,
                        std::string &contents, std::vector<size_t> &places) {
  std::map<size_t, Attribute> entries;
  auto coordinate = value.getIndices().begin();
  for (Attribute element : value.getValues().getValues<Attribute>()) {
    size_t place = 0;
    for (int64_t size : value.getType().getShape())
      place = (place * size) + (*coordinate++).getZExtValue();
    entries.try_emplace(place, element);
  }
  for (auto [place, element] : entries) {
    places.push_back(place);
    appendElement(element, bytes, contents);
  }
  if (entries.empty())
    contents.push_back(0);
}

FailureOr<StringRef>
raddle::getInitialContents(memref::GlobalOp global,
                           std::deque<std::string> &repacked,
                           std::vector<size_t> &places) {
  if (global.isExternal())
    return emitError(global.getLoc())
           << "global '" << global.getSymName() << "' is not defined";
  if (global.isUninitialized())
    return StringRef("\0", 1);
  auto value = cast<ElementsAttr>(*global.getInitialValue());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return getResourceContents(global, resource);

  int64_t bytes = getElementBytes(global.getType());
  if (auto listed = dyn_cast<SparseElementsAttr>(value)) {
    listEntries(listed, bytes, repacked.emplace_back(), places);
    return StringRef(repacked.back());
  }
  Type scalar = value.getElementType();
  if (auto complex = dyn_cast<ComplexType>(scalar))
    scalar = complex.getElementType();
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (dense && (scalar.isIndex() ||
                scalar.getIntOrFloatBitWidth() == 8 * getStorageBytes(scalar)))
    return StringRef(dense.getRawData().data(), dense.getRawData().size());

  auto elements = value.tryGetValues<Attribute>();
  if (!elements)
    return emitError(global.getLoc(), "cannot read this constant's elements");
  std::string &contents = repacked.emplace_back();
  for (Attribute element : *elements) {
    appendElement(element, bytes, contents);
    if (value.isSplat())
      break;
  }
  return StringRef(contents);
}
