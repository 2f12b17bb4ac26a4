#include "SpillOperands.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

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

SmallVector<Value> raddle::spillOperands(gpu::LaunchOp launch,
                                         ArrayRef<Value> operands) {
  // The buffer and padding take the rest of the 4 KiB.
  constexpr size_t kMaxWords = 512 - 16;
  auto isWord = [](Value value) {
    Type type = value.getType();
    return isa<LLVM::LLVMPointerType, IndexType>(type) ||
           (type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64);
  };
  auto kept = llvm::filter_to_vector(operands, std::not_fn(isWord));
  auto words = llvm::filter_to_vector(operands, isWord);
  // A tensor map has 16 words, and up to 7 before it.
  size_t room = kMaxWords - std::min(24 * kept.size(), kMaxWords);
  if (words.size() <= room)
    return llvm::to_vector(operands);
  llvm::append_range(kept, ArrayRef(words).take_front(room));
  ArrayRef<Value> spilled = ArrayRef(words).drop_front(room);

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
