//===- Steering.cpp - What a dry run has to compute -----------------------===//

#include "isa/Steering.h"

#include "isa/Registers.h"

#include <utility>

namespace raddle::sim {

/// Its role if nothing needs its result.
static DryRole findOwnRole(const ptx::Statement &statement) {
  std::string_view opcode = statement.opcode;
  std::string_view name = mnemonicOf(statement);
  auto has = [&](const char *part) {
    return opcode.find(part) < opcode.size();
  };
  if (isAnyOf(name, {"atom", "red", "call", "tensormap"}) ||
      opcode.starts_with("st.async"))
    return DryRole::Refused;
  if (isAnyOf(name, {"ld", "ldu", "st"}) || opcode.starts_with("wmma.load") ||
      opcode.starts_with("wmma.store"))
    return has(".shared") || has(".local") || has(".param") || has(".const")
               ? DryRole::Skipped
               : DryRole::Located;
  if (isAnyOf(name, {"ldmatrix", "stmatrix"}))
    return DryRole::Skipped;
  bool synchronizes = isAnyOf(name, {"mbarrier", "bar", "barrier", "elect",
                                     "alloca", "setmaxnreg"}) ||
                      (name == "wgmma" && !has(".mma_async"));
  return hasResult(statement) && !synchronizes ? DryRole::Skipped
                                               : DryRole::Run;
}

std::vector<DryRole> findDryRoles(const ptx::Function &function) {
  std::vector<std::vector<uint32_t>> writers = findWriters(function);
  std::vector<DryRole> roles;
  std::vector<uint32_t> pending;
  auto need = [&](uint64_t reg) {
    for (uint32_t writer : std::exchange(writers[reg], {}))
      pending.push_back(writer);
  };
  auto needInputs = [&](const ptx::Statement &statement, DryRole role) {
    if (role != DryRole::Skipped && statement.guard)
      forEachRegister(*statement.guard, need);
    if (role == DryRole::Run)
      return forEachSource(statement, need);
    if (role != DryRole::Located)
      return;
    // Fragments are vectors, and `wmma` ends in a stride.
    for (const ptx::Expr &operand : statement.operands)
      if (operand.is(ptx::Expr::Kind::Address) ||
          (mnemonicOf(statement) == "wmma" && operand.items.empty()))
        forEachRegister(operand, need);
  };

  for (const ptx::Statement &statement : function.statements)
    needInputs(statement, roles.emplace_back(findOwnRole(statement)));
  while (!pending.empty()) {
    const ptx::Statement &statement = function.statements[pending.back()];
    DryRole &role = roles[pending.back()];
    pending.pop_back();
    if (role == DryRole::Run || role == DryRole::Refused)
      continue;
    // It reads shared memory by itself, and nothing has filled that.
    role = mnemonicOf(statement) == "wgmma" ? DryRole::Refused : DryRole::Run;
    needInputs(statement, role);
  }
  return roles;
}

} // namespace raddle::sim
