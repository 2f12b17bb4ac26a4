#include "SpillOperands.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;

static bool isWord(Value value) {
  Type type = value.getType();
  return isa<LLVM::LLVMPointerType, IndexType>(type) ||
         (type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64);
}

static Value toWord(ImplicitLocOpBuilder &b, Value value) {
  Type type = value.getType();
  Type word = b.getI64Type();
  if (type.isIndex())
    return arith::IndexCastOp::create(b, word, value);
  if (isa<LLVM::LLVMPointerType>(type))
    return LLVM::PtrToIntOp::create(b, word, value);
  value = b.createOrFold<arith::BitcastOp>(
      b.getIntegerType(type.getIntOrFloatBitWidth()), value);
  return value.getType() == word ? value
                                 : arith::ExtUIOp::create(b, word, value);
}

static Value fromWord(ImplicitLocOpBuilder &b, Value word, Type type) {
  if (type.isIndex())
    return arith::IndexCastOp::create(b, type, word);
  if (isa<LLVM::LLVMPointerType>(type))
    return LLVM::IntToPtrOp::create(b, type, word);
  Type bits = b.getIntegerType(type.getIntOrFloatBitWidth());
  if (bits != word.getType())
    word = arith::TruncIOp::create(b, bits, word);
  return b.createOrFold<arith::BitcastOp>(type, word);
}

/// Passes complex numbers and vectors as their parts, and joins them inside.
static SmallVector<Value> splitOperands(gpu::LaunchOp launch,
                                        ArrayRef<Value> operands) {
  ImplicitLocOpBuilder host(launch.getLoc(), launch);
  auto b = ImplicitLocOpBuilder::atBlockBegin(host.getLoc(),
                                              &launch.getBody().front());
  SmallVector<Value> split;
  for (Value value : operands) {
    SmallVector<Value> parts = {value};
    Value joined;
    if (auto type = dyn_cast<ComplexType>(value.getType())) {
      parts = {complex::ReOp::create(host, value),
               complex::ImOp::create(host, value)};
      joined = complex::CreateOp::create(b, type, parts[0], parts[1]);
    } else if (auto vector = dyn_cast<VectorType>(value.getType());
               vector && vector.getRank() == 1) {
      parts = llvm::map_to_vector(
          llvm::seq(vector.getNumElements()), [&](int64_t lane) -> Value {
            return vector::ExtractOp::create(host, value, lane);
          });
      joined = vector::FromElementsOp::create(b, vector, parts);
    }
    if (joined)
      replaceAllUsesInRegionWith(value, joined, launch.getBody());
    split.append(parts);
  }
  return split;
}

/// At most the words that an operand takes, with its padding.
static size_t countWords(Value operand) {
  if (auto vector = dyn_cast<VectorType>(operand.getType()))
    return 2 * llvm::PowerOf2Ceil(vector.getNumElements());
  if (isWord(operand))
    return 1;
  // A tensor map has 16 words, and up to 7 before it.
  return isa<ComplexType, IntegerType>(operand.getType()) ? 3 : 24;
}

static size_t countWords(ArrayRef<Value> operands) {
  size_t words = 0;
  for (Value operand : operands)
    words += countWords(operand);
  return words;
}

SmallVector<Value> raddle::spillOperands(gpu::LaunchOp launch,
                                         ArrayRef<Value> given) {
  // The buffer and padding take the rest of the 4 KiB.
  constexpr size_t kMaxWords = 512 - 16;
  if (countWords(given) <= kMaxWords)
    return llvm::to_vector(given);
  SmallVector<Value> operands = splitOperands(launch, given);
  auto kept = llvm::filter_to_vector(operands, std::not_fn(isWord));
  auto words = llvm::filter_to_vector(operands, isWord);
  size_t room = kMaxWords - std::min(countWords(kept), kMaxWords);
  if (words.size() <= room)
    return operands;
  llvm::append_range(kept, ArrayRef(words).take_front(room));
  ArrayRef<Value> spilled = ArrayRef(words).drop_front(room);
  // They are loaded before the kernel waits for the launch before it.
  launch->removeAttr(raddle::kEarlyAttr);

  ImplicitLocOpBuilder host(launch.getLoc(), launch);
  auto b = ImplicitLocOpBuilder::atBlockBegin(host.getLoc(),
                                              &launch.getBody().front());
  auto entry = ImplicitLocOpBuilder::atBlockBegin(
      host.getLoc(), &launch->getParentOfType<FunctionOpInterface>().front());
  Type word = b.getI64Type();
  auto type = MemRefType::get(std::ssize(spilled), word);
  MemRefType global = MemRefType::Builder(type).setMemorySpace(
      b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Global));
  Value onHost = memref::AllocaOp::create(entry, type);
  Value onDevice = gpu::AllocOp::create(host, global, Type(), ValueRange(),
                                        ValueRange(), ValueRange())
                       .getMemref();
  Type pointer = LLVM::LLVMPointerType::get(b.getContext(), 1);
  Value address =
      memref::ExtractAlignedPointerAsIndexOp::create(host, onDevice);
  kept.push_back(fromWord(host, toWord(host, address), pointer));
  for (auto [number, value] : llvm::enumerate(spilled)) {
    Value index = arith::ConstantIndexOp::create(host, number);
    memref::StoreOp::create(host, toWord(host, value), onHost, index);
    Value slot = LLVM::GEPOp::create(
        b, pointer, word, kept.back(),
        ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(number)));
    replaceAllUsesInRegionWith(
        value,
        fromWord(b, LLVM::LoadOp::create(b, word, slot), value.getType()),
        launch.getBody());
  }
  gpu::MemcpyOp::create(host, Type(), ValueRange(), onDevice, onHost);
  host.setInsertionPointAfter(launch);
  gpu::DeallocOp::create(host, Type(), ValueRange(), onDevice);
  return kept;
}
