// Gives a kernel its copy, in constant memory, of the globals that belong
// there.

#include "DeviceCode.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/UserSchedule.h"

using namespace mlir;
using namespace mlir::raddle;

static FlatSymbolRefAttr getTable(memref::GlobalOp global,
                                  SymbolTable &symbols) {
  if (auto known =
          global->getAttrOfType<FlatSymbolRefAttr>(kConstantMemoryAttr))
    return known;
  auto values = cast<DenseElementsAttr>(global.getConstantInitValue());
  std::string bytes;
  for (int64_t left = values.isSplat() ? values.size() : 1; left > 0; --left)
    llvm::append_range(bytes, values.getRawData());
  OpBuilder builder(global.getContext());
  auto table = LLVM::GlobalOp::create(
      builder, global.getLoc(),
      LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
      /*isConstant=*/true, LLVM::Linkage::Internal, "__raddle_table",
      builder.getStringAttr(bytes), kMaxAccessBytes, kConstantSpace);
  auto name = FlatSymbolRefAttr::get(symbols.insert(table));
  global->setAttr(kConstantMemoryAttr, name);
  return name;
}

void raddle::attachTables(func::FuncOp kernel, ValueRange operands,
                          SymbolTable &symbols) {
  for (auto [number, operand] : llvm::enumerate(operands))
    if (auto name = operand.getDefiningOp<memref::GetGlobalOp>())
      if (auto global = symbols.lookup<memref::GlobalOp>(name.getName());
          global->hasAttr(kConstantMemoryAttr))
        kernel.setArgAttr(number, kTableAttr, getTable(global, symbols));
}
