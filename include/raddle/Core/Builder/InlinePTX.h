// For the instructions that NVVM lacks, or has only without a predicate.

#ifndef RADDLE_CORE_BUILDER_INLINEPTX_H
#define RADDLE_CORE_BUILDER_INLINEPTX_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::raddle {

/// Collects the operands of one instruction. Each `add` returns the text that
/// stands for its operand. Results must be added first.
class InlinePTX {
public:
  static constexpr unsigned kSharedSpace = 3;

  explicit InlinePTX(Operation *op) : builder(op->getLoc(), op) {}
  explicit InlinePTX(const ImplicitLocOpBuilder &builder) : builder(builder) {}

  std::string addResult(Type type) {
    results.push_back(type);
    return addConstraint("=" + getConstraint(type));
  }

  std::string add(Value value) {
    operands.push_back(value);
    return addConstraint(getConstraint(value.getType()));
  }

  /// Gives a result's register its value for when the instruction is skipped.
  void tie(size_t result, Value value) {
    operands.push_back(value);
    addConstraint(std::to_string(result));
  }

  std::string addResults(Type type, size_t count) {
    SmallVector<std::string> names;
    while (names.size() < count)
      names.push_back(addResult(type));
    return "{" + llvm::join(names, ", ") + "}";
  }

  /// Registers that the instruction both reads and writes. Gives their list.
  std::string addUpdated(ArrayRef<Value> values) {
    SmallVector<std::string> names;
    for (Value value : values)
      names.push_back(addResult(value.getType()));
    for (auto [number, value] : llvm::enumerate(values))
      tie(number, value);
    return "{" + llvm::join(names, ", ") + "}";
  }

  std::string addList(ArrayRef<Value> values) {
    SmallVector<std::string> names;
    for (Value value : values)
      names.push_back(add(value));
    return "{" + llvm::join(names, ", ") + "}";
  }

  std::string addGuard(Value condition) {
    return matchPattern(condition, m_One()) ? "" : "@" + add(condition) + " ";
  }

  std::string addAddress(Value pointer, int64_t offset) {
    auto type = cast<LLVM::LLVMPointerType>(pointer.getType());
    if (!llvm::isInt<32>(offset)) {
      Value far = getConstant(builder.getI64Type(), std::exchange(offset, 0));
      pointer =
          LLVM::GEPOp::create(builder, type, builder.getI8Type(), pointer, far);
    }
    if (type.getAddressSpace() == kSharedSpace)
      pointer =
          LLVM::PtrToIntOp::create(builder, builder.getI32Type(), pointer);
    return "[" + add(pointer) + (offset ? "+" + std::to_string(offset) : "") +
           "]";
  }

  /// Returns the results. Every instruction has side effects, so that LLVM
  /// neither reorders it nor moves it out from under a branch.
  SmallVector<Value> emit(const std::string &instruction) {
    Type type = results.size() == 1 ? results[0] : Type();
    if (results.size() > 1)
      type = LLVM::LLVMStructType::getLiteral(builder.getContext(), results);
    auto op = LLVM::InlineAsmOp::create(
        builder, type, operands,
        instruction.starts_with('{') ? instruction : instruction + ";",
        llvm::join(constraints, ","), /*has_side_effects=*/true,
        /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr, nullptr);
    if (results.size() <= 1)
      return op->getResults();
    SmallVector<Value> values;
    for (int64_t i = 0, e = results.size(); i < e; ++i)
      values.push_back(LLVM::ExtractValueOp::create(builder, op.getRes(), i));
    return values;
  }

  /// For arithmetic with one result, which LLVM may share, move or drop.
  Value emitPure(const std::string &instruction) {
    Value result = emit(instruction).front();
    result.getDefiningOp<LLVM::InlineAsmOp>().setHasSideEffects(false);
    return result;
  }

  Value getConstant(Type type, int64_t value) {
    return LLVM::ConstantOp::create(builder, type, value);
  }

  ImplicitLocOpBuilder builder;

private:
  static std::string getConstraint(Type type) {
    if (type.isInteger(1))
      return "b";
    if (type.isInteger(16))
      return "h";
    if (type.isF32())
      return "f";
    if (type.isF64())
      return "d";
    return type.isInteger(32) ? "r" : "l";
  }

  std::string addConstraint(std::string constraint) {
    constraints.push_back(std::move(constraint));
    return "$" + std::to_string(constraints.size() - 1);
  }

  SmallVector<Type> results;
  SmallVector<Value> operands;
  SmallVector<std::string> constraints;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_INLINEPTX_H
