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
  /// Whether the wide form is worth a predicate in place of a branch.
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
  int64_t bytes = getStorageBytes(type) * std::ssize(fills);
  Paths paths(b, run);
  Value words = packWords(b, fills);
  if (paths.isPredicated)
    words = LoadOp::create(b, words.getType(), run.pointers.front(), 0,
                           paths.isWhole, words, /*read_only=*/false);
  else
    words = when(b, paths.isWhole, words, [&] {
              return Values{LLVM::LoadOp::create(b, words.getType(),
                                                 run.pointers.front(), bytes)};
            }).front();
  return when(b, paths.isPartial, unpackWords(b, words, type), [&] {
    Values lanes;
    for (auto [pointer, flag, fill] :
         llvm::zip_equal(run.pointers, run.flags, fills))
      lanes.append(when(b, flag, fill, [&, from = pointer] {
        return Values{fromStorage(
            b, LLVM::LoadOp::create(b, getStorageType(type), from), type)};
      }));
    return lanes;
  });
}

void raddle::storeRun(ImplicitLocOpBuilder &b, const Run &run,
                      ArrayRef<Value> values) {
  auto storeIf = [&](Value condition, Value value, Value pointer) {
    when(b, condition, {}, [&] {
      LLVM::StoreOp::create(b, value, pointer,
                            getStorageBytes(value.getType()));
      return Values();
    });
  };
  Paths paths(b, run);
  Value words = packWords(b, values);
  if (paths.isPredicated)
    StoreOp::create(b, words, run.pointers.front(), 0, paths.isWhole);
  else
    storeIf(paths.isWhole, words, run.pointers.front());
  when(b, paths.isPartial, {}, [&] {
    for (auto [pointer, flag, value] :
         llvm::zip_equal(run.pointers, run.flags, values))
      storeIf(flag, toStorage(b, value), pointer);
    return Values();
  });
}
