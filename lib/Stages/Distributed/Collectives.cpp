#include "Collectives.h"

#include "Words.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

/// Folds each thread's own elements along `dim`, pairwise, for a short chain.
static SmallVector<Tuple> foldRegisters(ArrayRef<Tuple> tuples,
                                        const Layout &layout, unsigned dim,
                                        CombineFn combine) {
  Layout folded = layout.inRegisters(dim, 1);
  SmallVector<SmallVector<Tuple>> rows(folded.getNumRegisters());
  for (auto [reg, tuple] : llvm::enumerate(tuples)) {
    Coordinates at = layout.getCoordinates(reg);
    at[dim] = 0;
    rows[folded.findRegister(at)].push_back(tuple);
  }
  return llvm::map_to_vector(rows, [&](SmallVector<Tuple> &queue) {
    for (size_t next = 0; next + 1 < queue.size(); next += 2)
      queue.push_back(combine(queue[next], queue[next + 1]));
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

/// The warps' results are a small tile, of which each thread reads all.
static SmallVector<Tuple> foldWarps(Thread &thread, SharedMemory &shared,
                                    const Layout &layout,
                                    ArrayRef<Tuple> tuples, unsigned dim,
                                    CombineFn combine) {
  uint32_t reduced = layout.shape.getDimBits(dim);
  Layout all =
      layout.inRegisters(dim, int64_t{1} << layout.warps.getRank(reduced));
  Layout own = all;
  for (auto [before, column] :
       llvm::zip_equal(layout.warps.columns, own.warps.columns))
    if (before & reduced)
      column = own.registers.columns.pop_back_val();
  SmallVector<Tuple> partials(all.getNumRegisters());
  for (size_t part = 0; part < tuples.front().size(); ++part) {
    Registers column;
    for (const Tuple &tuple : tuples)
      column.emplace_back(tuple[part]);
    for (auto [tuple, value] : llvm::zip_equal(
             partials, thread.toValues(shared.convert(column, own, all))))
      tuple.push_back(value);
  }
  return foldRegisters(partials, all, dim, combine);
}

SmallVector<Tuple> raddle::reduceTiles(Thread &thread, SharedMemory &shared,
                                       Layout layout, SmallVector<Tuple> tuples,
                                       ArrayRef<int64_t> dims,
                                       CombineFn combine) {
  for (int64_t dim : dims) {
    uint32_t reduced = layout.shape.getDimBits(dim);
    tuples = foldRegisters(tuples, layout, dim, combine);
    for (auto [bit, column] : llvm::enumerate(layout.lanes.columns)) {
      if (!(column & reduced))
        continue;
      for (Tuple &tuple : tuples) {
        Tuple other;
        for (Value value : tuple)
          other.push_back(shuffle(thread, value, 1 << bit));
        tuple = combine(tuple, other);
      }
    }
    if (layout.warps.getRank(reduced) != 0)
      tuples = foldWarps(thread, shared, layout, tuples, dim, combine);
    layout = layout.inRegisters(dim, 1);
  }
  return tuples;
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
  if (type.isF64())
    return llvm::to_vector(elements);
  size_t perWord = countPerRegister(getStorageBytes(type));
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

StringRef raddle::getOperandName(Type type, bool isUnsigned) {
  if (type.isInteger())
    return isUnsigned ? "u8" : "s8";
  if (getStorageBytes(type) == 1)
    return isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3";
  if (type.isF64())
    return "f64";
  return NVVM::stringifyMMATypes(getMMAType(type, isUnsigned));
}

/// NVVM's op lacks `f8`, and most shapes of `f64`.
static SmallVector<Value> multiplyInPTX(ImplicitLocOpBuilder &b, MmaOp op,
                                        ArrayRef<Value> lhs,
                                        ArrayRef<Value> rhs,
                                        ArrayRef<Value> acc) {
  const MmaInstruction &shape = op.getInstruction();
  InlinePTX ptx(b);
  std::string sums = ptx.addUpdated(acc);
  std::string left = ptx.addList(lhs);
  return ptx.emit(llvm::formatv(
      "mma.sync.aligned.m{0}n{1}k{2}.row.col.{3}.{4}.{5}.{3} {6}, {7}, {8}, "
      "{6}",
      shape.m, shape.n, shape.k, acc.front().getType().isF64() ? "f64" : "f32",
      getOperandName(getElementTypeOrSelf(op.getLhs()), false),
      getOperandName(getElementTypeOrSelf(op.getRhs()), false), sums, left,
      ptx.addList(rhs)));
}

SmallVector<Value> raddle::multiplyOnTensorCores(ImplicitLocOpBuilder &b,
                                                 MmaOp op, const Fragment &lhs,
                                                 const Fragment &rhs,
                                                 Fragment acc) {
  const MmaInstruction &instruction = op.getInstruction();
  Type type = lhs.values.front().getType();
  int64_t perWord = countPerRegister(getStorageBytes(type));
  SmallVector<Value> lhsWords = getOperandWords(b, lhs.values);
  SmallVector<Value> rhsWords = getOperandWords(b, rhs.values);
  auto resultType = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(4, acc.values.front().getType()));
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (type.isInteger())
    overflow = NVVM::MMAIntOverflow::wrapped;
  auto getWords = [&](ArrayRef<Value> words, const Fragment &operand,
                      ArrayRef<int64_t> origin, int64_t across) {
    return words.slice(operand.layout->findRegister(origin) / perWord,
                       across * instruction.k / kWarpSize / perWord);
  };

  if (instruction.ptxVersion != 0)
    op->getParentOfType<gpu::LaunchOp>()->setAttr(
        kPTXVersionAttr, b.getI64IntegerAttr(instruction.ptxVersion));

  size_t count = instruction.m * instruction.n / kWarpSize;
  for (int64_t k = 0; k < op.getSizes()[2]; k += instruction.k) {
    for (size_t first = 0; first < acc.values.size(); first += count) {
      Coordinates at = acc.layout->getCoordinates(first);
      MutableArrayRef<Value> patch =
          MutableArrayRef(acc.values).slice(first, count);
      ArrayRef<Value> left = getWords(lhsWords, lhs, {at[0], k}, instruction.m);
      ArrayRef<Value> right =
          getWords(rhsWords, rhs, {k, at[1]}, instruction.n);
      if (instruction.operands == MmaInstruction::F8 ||
          instruction.operands == MmaInstruction::F64) {
        llvm::copy(multiplyInPTX(b, op, left, right, patch), patch.begin());
        continue;
      }
      Value result = NVVM::MmaOp::create(
          b, resultType, left, right, ArrayRef<Value>(patch),
          ArrayRef<int64_t>{instruction.m, instruction.n, instruction.k},
          std::nullopt, overflow,
          std::array{getMMAType(type, op.getLhsUnsigned()),
                     getMMAType(type, op.getRhsUnsigned())},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (auto [number, value] : llvm::enumerate(patch))
        value = LLVM::ExtractValueOp::create(b, result,
                                             static_cast<int64_t>(number));
    }
  }
  return acc.values;
}

void raddle::lowerThreadProduct(MmaOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto [m, n, k] = op.getSizes();
  int64_t perWord =
      countPerRegister(getStorageBytes(getElementTypeOrSelf(op.getLhs())));
  Layout acc = Layout::mmaAccumulator({m, n}, 1);
  Layout lhs = acc.mmaOperand(0, k, perWord);
  Layout rhs = acc.mmaOperand(1, k, perWord);
  Fragment left{&lhs, splitWords(b, op.getLhs())};
  Fragment right{&rhs, splitWords(b, op.getRhs())};
  op.replaceAllUsesWith(
      joinWords(b, multiplyOnTensorCores(b, op, left, right,
                                         {&acc, splitWords(b, op.getAcc())})));
  op.erase();
}
