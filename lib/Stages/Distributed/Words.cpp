#include "Words.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kWordBytes = 4;

Type raddle::getWordsType(MLIRContext *context, int64_t bytes) {
  Type word = IntegerType::get(context, 8 * std::min(bytes, kWordBytes));
  return bytes > kWordBytes ? VectorType::get(bytes / kWordBytes, word) : word;
}

Type raddle::getStorageType(Type elementType) {
  if (isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(elementType))
    return elementType;
  return IntegerType::get(elementType.getContext(),
                          8 * getStorageBytes(elementType));
}

Value raddle::toStorage(ImplicitLocOpBuilder &b, Value element) {
  Type stored = getStorageType(element.getType());
  if (element.getType() == stored)
    return element;
  if (element.getType().isIndex())
    return arith::IndexCastOp::create(b, stored, element);
  unsigned bits = element.getType().getIntOrFloatBitWidth();
  if (!element.getType().isSignlessInteger())
    element = arith::BitcastOp::create(b, b.getIntegerType(bits), element);
  if (element.getType() == stored)
    return element;
  if (bits == 1)
    return arith::ExtUIOp::create(b, stored, element);
  return arith::ExtSIOp::create(b, stored, element);
}

Value raddle::fromStorage(ImplicitLocOpBuilder &b, Value stored,
                          Type elementType) {
  if (stored.getType() == elementType)
    return stored;
  if (elementType.isIndex())
    return arith::IndexCastOp::create(b, elementType, stored);
  Type bits = b.getIntegerType(elementType.getIntOrFloatBitWidth());
  if (stored.getType() != bits)
    stored = arith::TruncIOp::create(b, bits, stored);
  return bits == elementType ? stored
                             : arith::BitcastOp::create(b, elementType, stored);
}

static Value bitcast(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (auto earlier = value.getDefiningOp<LLVM::BitcastOp>())
    value = earlier.getArg();
  return value.getType() == type ? value
                                 : LLVM::BitcastOp::create(b, type, value);
}

SmallVector<Value> raddle::splitWords(ImplicitLocOpBuilder &b, Value words) {
  if (auto joined = words.getDefiningOp<vector::FromElementsOp>())
    return joined.getElements();
  if (!isa<VectorType>(words.getType()))
    return {words};
  return vector::ToElementsOp::create(b, words).getElements();
}

Value raddle::joinWords(ImplicitLocOpBuilder &b, ArrayRef<Value> words) {
  if (words.size() == 1)
    return words.front();
  if (auto split = words.front().getDefiningOp<vector::ToElementsOp>();
      split && llvm::equal(split.getElements(), words))
    return split.getSource();
  return vector::FromElementsOp::create(
      b, VectorType::get(words.size(), words.front().getType()), words);
}

Value raddle::packWords(ImplicitLocOpBuilder &b, ArrayRef<Value> elements) {
  int64_t bytes = getStorageBytes(elements.front().getType());
  if (llvm::all_of(elements, [](Value element) {
        return element.getDefiningOp<ub::PoisonOp>();
      }))
    return LLVM::PoisonOp::create(
        b, getWordsType(b.getContext(), bytes * elements.size()));

  SmallVector<Value> words;
  while (!elements.empty()) {
    size_t count = std::clamp<size_t>(kWordBytes / bytes, 1, elements.size());
    SmallVector<Value> stored;
    for (Value element : elements.take_front(count))
      stored.push_back(toStorage(b, element));
    elements = elements.drop_front(count);
    words.append(
        splitWords(b, bitcast(b, joinWords(b, stored),
                              getWordsType(b.getContext(), bytes * count))));
  }
  return joinWords(b, words);
}

SmallVector<Value> raddle::unpackWords(ImplicitLocOpBuilder &b, Value packed,
                                       Type elementType) {
  Type stored = getStorageType(elementType);
  int64_t bytes = getStorageBytes(elementType);
  SmallVector<Value> words = splitWords(b, packed);
  size_t wordsEach = std::max<int64_t>(bytes / kWordBytes, 1);
  int64_t perWord = words.front().getType().getIntOrFloatBitWidth() / 8 / bytes;
  SmallVector<Value> elements;
  for (size_t first = 0; first < words.size(); first += wordsEach) {
    Value part =
        bitcast(b, joinWords(b, ArrayRef(words).slice(first, wordsEach)),
                perWord > 1 ? VectorType::get(perWord, stored) : stored);
    for (Value element : splitWords(b, part))
      elements.push_back(fromStorage(b, element, elementType));
  }
  return elements;
}
