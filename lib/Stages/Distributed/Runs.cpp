#include "Runs.h"
#include "Words.h"

#include "raddle/Core/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::raddle;
using Values = SmallVector<Value>;

namespace {
/// Which of the two forms an access takes. With no lane on, it takes neither.
struct Paths {
  Paths(ImplicitLocOpBuilder &b, const Run &run);

  Value isWhole, isPartial;
  /// LLVM would branch around each access under a mask.
  bool isPredicated;
};
} // namespace

Paths::Paths(ImplicitLocOpBuilder &b, const Run &run) : isWhole(run.isWide) {
  Value any = run.flags.front();
  for (Value flag : run.flags) {
    isWhole = b.createOrFold<arith::AndIOp>(isWhole, flag);
    any = b.createOrFold<arith::OrIOp>(any, flag);
  }
  isPartial = b.createOrFold<arith::XOrIOp>(any, isWhole);
  isPredicated =
      !matchPattern(any, m_One()) &&
      run.pointers.front().getType() == b.getType<LLVM::LLVMPointerType>(1);
}

/// What `then` gives where `condition` holds, and `otherwise` elsewhere.
static Values when(ImplicitLocOpBuilder &b, Value condition,
                   ArrayRef<Value> otherwise, function_ref<Values()> then) {
  if (matchPattern(condition, m_One()))
    return then();
  if (matchPattern(condition, m_Zero()))
    return Values(otherwise);
  OpBuilder::InsertionGuard guard(b);
  auto branch =
      scf::IfOp::create(b, ValueRange(otherwise).getTypes(), condition,
                        /*addThenBlock=*/true, /*addElseBlock=*/true);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, then());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  return branch.getResults();
}

Values raddle::loadRun(ImplicitLocOpBuilder &b, const Run &run,
                       ArrayRef<Value> fills) {
  Type type = fills.front().getType();
  Paths paths(b, run);
  auto loadIf = [&](Value condition, Value pointer, ArrayRef<Value> otherwise) {
    Value words = packWords(b, otherwise);
    if (paths.isPredicated)
      words = LoadOp::create(b, words.getType(), pointer, 0, condition, words,
                             /*read_only=*/false);
    else
      words =
          when(b, condition, words, [&] {
            return Values{LLVM::LoadOp::create(
                b, words.getType(), pointer, getStorageBytes(words.getType()))};
          }).front();
    return unpackWords(b, words, type);
  };
  return when(b, paths.isPartial,
              loadIf(paths.isWhole, run.pointers.front(), fills), [&] {
                Values lanes;
                for (auto [pointer, flag, fill] :
                     llvm::zip_equal(run.pointers, run.flags, fills))
                  lanes.append(loadIf(flag, pointer, fill));
                return lanes;
              });
}

void raddle::storeRun(ImplicitLocOpBuilder &b, const Run &run,
                      ArrayRef<Value> values) {
  Paths paths(b, run);
  auto storeIf = [&](Value condition, Value pointer, ArrayRef<Value> elements) {
    Value words = packWords(b, elements);
    if (paths.isPredicated)
      StoreOp::create(b, words, pointer, 0, condition);
    else
      when(b, condition, {}, [&] {
        LLVM::StoreOp::create(b, words, pointer,
                              getStorageBytes(words.getType()));
        return Values();
      });
  };
  storeIf(paths.isWhole, run.pointers.front(), values);
  when(b, paths.isPartial, {}, [&] {
    for (auto [pointer, flag, value] :
         llvm::zip_equal(run.pointers, run.flags, values))
      storeIf(flag, pointer, value);
    return Values();
  });
}
