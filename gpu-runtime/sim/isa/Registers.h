//===- Registers.h - The registers that a statement names -------*- C++ -*-===//

#ifndef RADDLE_SIM_ISA_REGISTERS_H
#define RADDLE_SIM_ISA_REGISTERS_H

#include "ptx/Syntax.h"

#include <algorithm>

namespace raddle::sim {

/// The opcode up to its first modifier.
inline std::string_view mnemonicOf(const ptx::Statement &statement) {
  return statement.opcode.substr(0, statement.opcode.find('.'));
}

inline bool isAnyOf(std::string_view name,
                    std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Whether the first operand is written.
inline bool hasResult(const ptx::Statement &statement) {
  std::string_view name = mnemonicOf(statement);
  if (isAnyOf(name, {"bar", "barrier"}))
    return statement.opcode.find(".red") != std::string_view::npos;
  return !statement.operands.empty() &&
         !statement.operands[0].is(ptx::Expr::Kind::Address) &&
         !isAnyOf(name, {"bra", "brx", "nanosleep", "stackrestore"});
}

template <typename Visit>
void forEachRegister(const ptx::Expr &expr, const Visit &visit) {
  if (expr.is(ptx::Expr::Kind::Register))
    visit(expr.value);
  for (const ptx::Expr &item : expr.items)
    forEachRegister(item, visit);
}

/// Its guard aside.
template <typename Visit>
void forEachSource(const ptx::Statement &statement, const Visit &visit) {
  for (size_t index = hasResult(statement); index < statement.operands.size();
       ++index)
    forEachRegister(statement.operands[index], visit);
}

/// The statements that write each register.
inline std::vector<std::vector<uint32_t>>
findWriters(const ptx::Function &function) {
  std::vector<std::vector<uint32_t>> writers(function.registers.size());
  for (uint32_t index = 0; const ptx::Statement &one : function.statements) {
    if (hasResult(one))
      forEachRegister(one.operands[0],
                      [&](uint64_t reg) { writers[reg].push_back(index); });
    ++index;
  }
  return writers;
}

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_REGISTERS_H
