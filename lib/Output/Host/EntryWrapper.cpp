// Gives a function of any signature the one calling convention of kEntrySymbol.

#include "HostLowering.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/PatternMatch.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

/// An integer, or each lane of a vector of them, widened to its storage.
static Type getStoredType(Type type) {
  auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(type));
  if (!integer)
    return type;
  Type wide = IntegerType::get(type.getContext(), 8 * getStorageBytes(integer));
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(wide) : wide;
}

/// The size in memory of a vector, or of the arrays that an n-D one becomes.
static int64_t getVectorBytes(Type type) {
  if (auto rows = dyn_cast<LLVM::LLVMArrayType>(type))
    return rows.getNumElements() * getVectorBytes(rows.getElementType());
  auto vector = cast<VectorType>(type);
  return vector.getNumElements() * getStorageBytes(vector.getElementType());
}

static Value advance(ImplicitLocOpBuilder &builder, Value address,
                     int64_t bytes) {
  return LLVM::GEPOp::create(builder, address.getType(), builder.getI8Type(),
                             address, ArrayRef<LLVM::GEPArg>(bytes));
}

static Value load(ImplicitLocOpBuilder &builder, Type type, Value address) {
  if (auto rows = dyn_cast<LLVM::LLVMArrayType>(type)) {
    Value result = LLVM::PoisonOp::create(builder, type);
    int64_t rowBytes = getVectorBytes(rows.getElementType());
    for (int64_t row = 0, end = rows.getNumElements(); row < end; ++row)
      result = LLVM::InsertValueOp::create(
          builder, result,
          load(builder, rows.getElementType(),
               advance(builder, address, row * rowBytes)),
          row);
    return result;
  }
  Value value = LLVM::LoadOp::create(builder, getStoredType(type), address,
                                     /*alignment=*/1);
  if (value.getType() != type)
    value = LLVM::TruncOp::create(builder, type, value);
  return value;
}

static void store(ImplicitLocOpBuilder &builder, Value value, Value address) {
  if (auto rows = dyn_cast<LLVM::LLVMArrayType>(value.getType())) {
    int64_t rowBytes = getVectorBytes(rows.getElementType());
    for (int64_t row = 0, end = rows.getNumElements(); row < end; ++row)
      store(builder, LLVM::ExtractValueOp::create(builder, value, row),
            advance(builder, address, row * rowBytes));
    return;
  }
  if (Type stored = getStoredType(value.getType()); stored != value.getType())
    value = LLVM::ZExtOp::create(builder, stored, value);
  LLVM::StoreOp::create(builder, value, address, /*alignment=*/1);
}

LogicalResult raddle::addEntryWrapper(func::FuncOp function, bool isCalled,
                                      StringRef symbol,
                                      const LLVMTypeConverter &converter) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!converter.convertType(type))
      return function.emitError() << "cannot pass " << type << " at run time";

  ImplicitLocOpBuilder builder(function.getLoc(), function);
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  auto wrapper = func::FuncOp::create(builder, symbol,
                                      builder.getFunctionType(pointer, {}));
  builder.setInsertionPointToStart(wrapper.addEntryBlock());
  auto getSlot = [&](size_t slot) {
    return load(builder, pointer,
                advance(builder, wrapper.getArgument(0),
                        8 * static_cast<int64_t>(slot)));
  };
  auto castTo = [&](Type type, Value value) {
    return UnrealizedConversionCastOp::create(builder, type, value)
        .getResult(0);
  };

  SmallVector<Value> arguments;
  for (auto [slot, type] : llvm::enumerate(function.getArgumentTypes()))
    arguments.push_back(
        isLargeVector(type)
            ? loadVector(builder, cast<VectorType>(type), getSlot(slot),
                         converter)
            : castTo(type, load(builder, converter.convertType(type),
                                getSlot(slot))));
  auto finish = [&](ValueRange results) {
    for (auto [number, result] : llvm::enumerate(results)) {
      Value slot = getSlot(arguments.size() + number);
      if (isLargeVector(result.getType()))
        storeVector(builder, result, slot, converter);
      else
        store(builder, castTo(converter.convertType(result.getType()), result),
              slot);
    }
    func::ReturnOp::create(builder);
  };
  if (isCalled || function.isExternal()) {
    finish(func::CallOp::create(builder, function, arguments).getResults());
    return success();
  }

  // Results are returned as one struct, which LLVM builds in quadratic time.
  IRRewriter rewriter(builder);
  rewriter.inlineRegionBefore(function.getBody(), wrapper.getBody(),
                              wrapper.end());
  rewriter.mergeBlocks(wrapper.front().getNextNode(), &wrapper.front(),
                       arguments);
  for (auto exit : llvm::to_vector(wrapper.getOps<func::ReturnOp>())) {
    builder.setInsertionPoint(exit);
    finish(exit.getOperands());
    exit.erase();
  }
  function.erase();
  return success();
}
