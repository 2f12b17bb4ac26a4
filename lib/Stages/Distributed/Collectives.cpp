#include "Collectives.h"

#include "Words.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;

/// Folds each thread's own elements along `dim`, pairwise, for a short chain.
static SmallVector<Value> foldRegisters(ImplicitLocOpBuilder &b,
                                        ArrayRef<Value> values,
                                        const Layout &layout, unsigned dim,
                                        CombiningKind kind) {
  Layout folded = layout.inRegisters(dim, 1);
  SmallVector<SmallVector<Value>> rows(folded.getNumRegisters());
  for (auto [reg, value] : llvm::enumerate(values)) {
    Coordinates at = layout.getCoordinates(reg);
    at[dim] = 0;
    rows[folded.findRegister(at)].push_back(value);
  }
  return llvm::map_to_vector(rows, [&](SmallVector<Value> &queue) {
    for (size_t next = 0; next + 1 < queue.size(); next += 2)
      queue.push_back(vector::makeArithReduction(b, b.getLoc(), kind,
                                                 queue[next], queue[next + 1]));
    return queue.back();
  });
}

/// The value of the lane whose number differs in the bits of `flip`.
static Value shuffle(Thread &thread, Value value, int64_t flip) {
  ImplicitLocOpBuilder &b = thread.b;
  Type i32 = b.getI32Type();
  SmallVector<Value> words = splitWords(b, packWords(b, value));
  for (Value &word : words) {
    Value other = NVVM::ShflOp::create(
        b, i32, thread.getConstant(-1, i32), thread.castInteger(word, i32),
        thread.getConstant(flip, i32), thread.getConstant(kWarpSize - 1, i32),
        NVVM::ShflKind::bfly, nullptr);
    word = thread.castInteger(other, word.getType());
  }
  return unpackWords(b, joinWords(b, words), value.getType()).front();
}

SmallVector<Value> raddle::reduceTile(Thread &thread, SharedMemory &shared,
                                      Fragment source, ArrayRef<int64_t> dims,
                                      CombiningKind kind) {
  ImplicitLocOpBuilder &b = thread.b;
  Layout layout = *source.layout;
  SmallVector<Value> values = std::move(source.values);
  for (int64_t dim : dims) {
    uint32_t reduced = layout.shape.getDimBits(dim);
    values = foldRegisters(b, values, layout, dim, kind);
    for (auto [bit, column] : llvm::enumerate(layout.lanes.columns))
      if (column & reduced)
        for (Value &value : values)
          value = vector::makeArithReduction(b, b.getLoc(), kind, value,
                                             shuffle(thread, value, 1 << bit));

    // The warps' results are a small tile, of which each thread reads all.
    if (unsigned warpBits = layout.warps.getRank(reduced)) {
      Layout all = layout.inRegisters(dim, int64_t{1} << warpBits);
      Layout own = all;
      for (auto [before, column] :
           llvm::zip_equal(layout.warps.columns, own.warps.columns))
        if (before & reduced)
          column = own.registers.columns.pop_back_val();
      Registers partials =
          shared.convert({values.begin(), values.end()}, own, all);
      values = foldRegisters(b, thread.toValues(partials), all, dim, kind);
    }
    layout = layout.inRegisters(dim, 1);
  }
  return values;
}

SmallVector<Value> raddle::multiplyWithFMAs(ImplicitLocOpBuilder &b,
                                            const Fragment &lhs,
                                            const Fragment &rhs, Fragment acc) {
  for (int64_t k = 0; k < lhs.layout->shape.getSizes()[1]; ++k) {
    for (auto [reg, value] : llvm::enumerate(acc.values)) {
      Coordinates at = acc.layout->getCoordinates(reg);
      Value x = lhs.values[lhs.layout->findRegister({at[0], k})];
      Value y = rhs.values[rhs.layout->findRegister({k, at[1]})];
      if (isa<FloatType>(value.getType()))
        value = math::FmaOp::create(b, x, y, value);
      else
        value = arith::AddIOp::create(b, arith::MulIOp::create(b, x, y), value);
    }
  }
  return acc.values;
}

static NVVM::MMATypes getMMAType(Type type, bool isUnsigned) {
  if (type.isInteger())
    return isUnsigned ? NVVM::MMATypes::u8 : NVVM::MMATypes::s8;
  if (type.isF32())
    return NVVM::MMATypes::tf32;
  return type.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
}

/// The 32-bit registers that `mma.sync` takes.
static SmallVector<Value> getOperandWords(ImplicitLocOpBuilder &b,
                                          ArrayRef<Value> elements) {
  Type type = elements.front().getType();
  size_t perWord = 4 / getStorageBytes(type);
  SmallVector<Value> words;
  for (; !elements.empty(); elements = elements.drop_front(perWord)) {
    ArrayRef<Value> some = elements.take_front(perWord);
    if (type.isF32())
      words.push_back(
          LLVM::CallIntrinsicOp::create(
              b, b.getI32Type(), b.getStringAttr("llvm.nvvm.f2tf32.rna"), some)
              .getResults());
    else
      words.push_back(type.isF16() ? joinWords(b, some) : packWords(b, some));
  }
  return words;
}

SmallVector<Value> raddle::multiplyOnTensorCores(
    ImplicitLocOpBuilder &b, const Fragment &lhs, const Fragment &rhs,
    Fragment acc, std::array<bool, 2> isUnsigned, const Chip &chip) {
  Type type = lhs.values.front().getType();
  int64_t perWord = 4 / getStorageBytes(type);
  SmallVector<Value> lhsWords = getOperandWords(b, lhs.values);
  SmallVector<Value> rhsWords = getOperandWords(b, rhs.values);
  auto resultType = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(4, acc.values.front().getType()));
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (type.isInteger())
    overflow = NVVM::MMAIntOverflow::wrapped;
  // An instruction takes one or two words of the right operand: Turing's is
  // half as deep.
  int64_t deep = chip.findInstruction("mma.m16n8k16.f16") ? 2 : 1;

  for (int64_t half = 0; half < 2; half += deep) {
    for (size_t first = 0; first < acc.values.size(); first += 4) {
      Coordinates at = acc.layout->getCoordinates(first);
      MutableArrayRef<Value> patch =
          MutableArrayRef(acc.values).slice(first, 4);
      Value result = NVVM::MmaOp::create(
          b, resultType,
          ArrayRef(lhsWords).slice(
              lhs.layout->findRegister({at[0], 0}) / perWord + 2 * half,
              2 * deep),
          ArrayRef(rhsWords).slice(
              rhs.layout->findRegister({0, at[1]}) / perWord + half, deep),
          ArrayRef<Value>(patch), ArrayRef<int64_t>{16, 8, 4 * deep * perWord},
          std::nullopt, overflow,
          std::array{getMMAType(type, isUnsigned[0]),
                     getMMAType(type, isUnsigned[1])},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (auto [number, value] : llvm::enumerate(patch))
        value = LLVM::ExtractValueOp::create(b, result,
                                             static_cast<int64_t>(number));
    }
  }
  return acc.values;
}
