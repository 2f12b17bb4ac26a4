//===- ControlFlow.cpp - Basic blocks and their order ---------------------===//

#include "isa/ControlFlow.h"

#include <algorithm>
#include <numeric>

namespace raddle::sim {

using Graph = std::vector<std::vector<uint32_t>>;
constexpr uint32_t unreached = UINT32_MAX;

static std::vector<uint32_t> targetsOf(const ptx::Statement &statement) {
  std::vector<uint32_t> targets;
  for (const ptx::Expr &operand : statement.operands) {
    if (operand.is(ptx::Expr::Kind::Label))
      targets.push_back(operand.value);
    for (const ptx::Expr &item : operand.items)
      if (item.is(ptx::Expr::Kind::Label))
        targets.push_back(item.value);
  }
  return targets;
}

static bool fallsThrough(const ptx::Statement &statement) {
  std::string_view name =
      statement.opcode.substr(0, statement.opcode.find('.'));
  return statement.guard ||
         (name != "bra" && name != "brx" && name != "ret" && name != "exit");
}

static std::vector<uint32_t> reversePostorder(const Graph &successors) {
  std::vector<uint32_t> order;
  std::vector<bool> isSeen(successors.size());
  std::vector<std::pair<uint32_t, size_t>> trail = {{0, 0}};
  isSeen[0] = true;
  while (!trail.empty()) {
    auto &[node, visited] = trail.back();
    if (visited == successors[node].size()) {
      order.push_back(node);
      trail.pop_back();
    } else if (uint32_t next = successors[node][visited++]; !isSeen[next]) {
      isSeen[next] = true;
      trail.emplace_back(next, 0);
    }
  }
  std::ranges::reverse(order);
  return order;
}

/// A block's key lists the headers of its loops, outermost first, then itself,
/// all by reverse postorder. Sorting by key keeps each loop together.
static Graph sortKeys(const Graph &successors) {
  std::vector<uint32_t> order = reversePostorder(successors);
  std::vector<uint32_t> position(successors.size(), unreached);
  Graph predecessors(successors.size());
  for (uint32_t index = 0; index < order.size(); ++index) {
    position[order[index]] = index;
    for (uint32_t next : successors[order[index]])
      predecessors[next].push_back(order[index]);
  }
  Graph keys(successors.size());
  for (uint32_t header : order) {
    keys[header].push_back(position[header]);
    std::vector<uint32_t> work = predecessors[header];
    while (!work.empty()) {
      uint32_t node = work.back();
      work.pop_back();
      if (position[node] <= position[header] ||
          (!keys[node].empty() && keys[node].back() == position[header]))
        continue;
      keys[node].push_back(position[header]);
      work.insert(work.end(), predecessors[node].begin(),
                  predecessors[node].end());
    }
  }
  return keys;
}

ControlFlow::ControlFlow(const ptx::Function &function) {
  const std::vector<ptx::Statement> &statements = function.statements;
  std::vector<bool> startsBlock(statements.size() + 1);
  for (size_t index = 0; index < statements.size(); ++index) {
    std::vector<uint32_t> targets = targetsOf(statements[index]);
    for (uint32_t target : targets)
      startsBlock[target] = true;
    if (!targets.empty() || !fallsThrough(statements[index]))
      startsBlock[index + 1] = true;
  }
  for (size_t index = 0; index < statements.size(); ++index)
    block.push_back(index == 0 ? 0 : block.back() + startsBlock[index]);

  Graph successors(block.back() + 1);
  for (size_t index = 0; index < statements.size(); ++index) {
    if (!startsBlock[index + 1])
      continue;
    for (uint32_t target : targetsOf(statements[index]))
      successors[block[index]].push_back(block[target]);
    if (fallsThrough(statements[index]))
      successors[block[index]].push_back(block[index + 1]);
  }

  Graph keys = sortKeys(successors);
  std::vector<uint32_t> sorted(statements.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::sort(sorted, [&](uint32_t a, uint32_t b) {
    return std::tie(keys[block[a]], a) < std::tie(keys[block[b]], b);
  });
  rank.resize(statements.size());
  for (uint32_t index = 0; index < sorted.size(); ++index)
    rank[sorted[index]] = index + 1;
}

} // namespace raddle::sim
