//===- Work.cpp - What an instruction asks of a multiprocessor ------------===//
//
// A floor must never count what the hardware does not run. So where ptxas may
// remove an instruction, or merge it into its reader, it is taken to.
//
//===----------------------------------------------------------------------===//

#include "isa/Work.h"

#include "isa/Registers.h"

#include <charconv>

namespace raddle::sim {

using Kind = ptx::Expr::Kind;

static bool has(const ptx::Statement &statement, std::string_view part) {
  return statement.opcode.find(part) != std::string_view::npos;
}

static bool isFloating(const ptx::Statement &statement) {
  return has(statement, "f16") || has(statement, ".f32") ||
         has(statement, ".f64");
}

/// Register allocation removes these, or they become part of an operand.
static bool vanishes(const ptx::Statement &statement) {
  std::string_view name = mnemonicOf(statement);
  if (isAnyOf(name, {"mov", "cvta", "neg", "abs", "not", "ret", "exit"}) ||
      has(statement, ".param") || has(statement, ".const") ||
      statement.opcode.ends_with(".pred") ||
      isAnyOf(statement.opcode, {"bra.uni", "bar.warp.sync"}))
    return true;
  if (name == "cvt")
    return !isFloating(statement);
  return name == "add" && !isFloating(statement) &&
         statement.operands[2].is(Kind::Integer);
}

/// Whether one machine instruction can do both.
static bool merges(const ptx::Statement &first, const ptx::Statement &second) {
  std::string_view inner = mnemonicOf(first);
  std::string_view outer = mnemonicOf(second);
  if (isAnyOf(outer, {"and", "or", "xor"}))
    return isAnyOf(inner, {"and", "or", "xor", "shl", "shr"});
  if (!isAnyOf(outer, {"add", "sub"}))
    return false;
  if (!isFloating(second))
    return isAnyOf(inner, {"add", "sub", "mul", "shl", "shr"});
  return inner == "mul" && !has(first, ".rn") && !has(second, ".rn");
}

/// The number after `letter` in a shape such as `m16n8k16`.
static uint32_t sizeIn(std::string_view shape, char letter) {
  uint32_t size = 0;
  std::from_chars(shape.data() + shape.find(letter) + 1,
                  shape.data() + shape.size(), size);
  return size;
}

static void addProduct(const ptx::Statement &statement, Work &work) {
  std::string_view shape = statement.opcode;
  do
    shape.remove_prefix(shape.find(".m") + 1);
  while (shape[1] < '0' || shape[1] > '9');
  // Each of a warpgroup's warps has a quarter of the rows.
  const bool isWarpgroup = mnemonicOf(statement) == "wgmma";
  work.flops =
      2.0F * static_cast<float>(sizeIn(shape, 'm') * sizeIn(shape, 'n') *
                                sizeIn(shape, 'k'));
  work.flops /= isWarpgroup ? 4 : 1;

  float slowdown = has(statement, ".sp") ? 0.5F : 1;
  for (auto [type, factor] : {std::pair(".f64", 8.0F),
                              {".tf32", 2},
                              {".e4m3", 0.5},
                              {".e5m2", 0.5},
                              {".s8", 0.5},
                              {".u8", 0.5},
                              {".s4", 0.25},
                              {".u4", 0.25},
                              {".b1.", 0.0625}}) {
    if (has(statement, type)) {
      slowdown *= factor;
      break;
    }
  }
  (isWarpgroup ? work.tensor : work.mma) = work.flops * slowdown;
}

static Work findOwnWork(const ptx::Statement &statement) {
  if (vanishes(statement))
    return {};
  Work work{.issue = 1};
  std::string_view name = mnemonicOf(statement);
  // Two of these become one that packs its results.
  if (name == "cvt" && statement.opcode.ends_with("f16.f32"))
    work.issue = 0.5;
  // Under a guard it is issued, but may not run.
  if (statement.guard)
    return work;
  if (name == "mma" || statement.opcode.starts_with("wgmma.mma_async") ||
      statement.opcode.starts_with("wmma.mma")) {
    addProduct(statement, work);
  } else if (!isFloating(statement)) {
    return work;
  } else if (isAnyOf(name, {"ex2", "lg2", "sin", "cos", "tanh", "rsqrt", "rcp",
                            "sqrt"})) {
    work.special = 1;
    work.flops = warpSize;
  } else if (isAnyOf(name, {"fma", "mad", "add", "sub", "mul", "div"})) {
    // A divisor that many share is inverted once, so a quotient is a product.
    work.fma = has(statement, ".f32");
    work.flops =
        static_cast<float>(warpSize * (isAnyOf(name, {"fma", "mad"}) ? 2 : 1) *
                           (has(statement, "x2") ? 2 : 1));
  }
  return work;
}

std::vector<Work> findWork(const ptx::Function &function) {
  const std::vector<ptx::Statement> &statements = function.statements;
  std::vector<Work> work;
  std::vector<uint32_t> readers(function.registers.size());
  for (const ptx::Statement &statement : statements) {
    work.push_back(findOwnWork(statement));
    forEachSource(statement, [&](uint64_t reg) { ++readers[reg]; });
  }

  const std::vector<std::vector<uint32_t>> writers = findWriters(function);
  for (size_t index = statements.size(); index-- != 0;) {
    bool hasRoom = work[index].issue != 0;
    forEachSource(statements[index], [&](uint64_t reg) {
      if (!hasRoom || readers[reg] != 1 || writers[reg].size() != 1)
        return;
      Work &inner = work[writers[reg].front()];
      if (inner.issue == 0 ||
          !merges(statements[writers[reg].front()], statements[index]))
        return;
      inner.issue = inner.fma = 0;
      hasRoom = false;
    });
  }
  return work;
}

} // namespace raddle::sim
