// Schedules for attention. A tile holds whole heads, and a warp whole rows, so
// that the softmax needs no shared memory.

#include "raddle/Core/Schedule/Limits.h"
#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;

/// Fewer keys than this do not pay for a second launch.
constexpr int64_t kSplitKeys = 1024;
/// So few queries are a step of decoding.
constexpr int64_t kDecodeRows = 16;

static Route chooseRoute(const Problem &problem, const Products &products) {
  bool isCopied =
      llvm::all_of(products.getFetched(), [&](const ProductOperand &operand) {
        return !(operand.getAxes() & bitOf(K)) ||
               (operand.node->kind == Node::Load &&
                problem.accesses.coalesce(operand).width > 1);
      });
  if (isCopied && canMultiply(Route::WGMMA, products, problem))
    return Route::WGMMA;
  return canMultiply(Route::MMA, products, problem) ? Route::MMA : Route::FMA;
}

/// The most keys and stages that fit beside `rows` queries.
static Choice fit(const Problem &problem, const Products &products, Route route,
                  int64_t rows) {
  auto cover = [&](Axis axis, int64_t most) {
    return std::max<int64_t>(problem.cover(axis, most), 16);
  };
  Axis head = products.attention->getHeadAxis();
  int64_t columns = cover(Column, kMaxHead);
  int64_t keys = route == Route::WGMMA ? 128 : 64;
  // A long head or a mask from memory takes the registers of half the keys.
  if (route == Route::FMA || columns > 128 ||
      llvm::any_of(
          problem.formula.collect(Node::Load, products.attention->unscaled),
          [&](const Node *load) {
            return (load->axes & bitOf(K)) && !(load->axes & bitOf(head));
          }))
    keys /= 2;
  rows = route == Route::WGMMA ? rows : cover(Row, rows);
  Choice choice{.route = route,
                .tile = {rows, columns, cover(K, keys), cover(head, kMaxHead)},
                .warps =
                    rows > 64 || (route == Route::FMA && columns > 64) ? 8 : 4,
                .stages = problem.chip.hasAsyncCopy ? 3 : 2};

  while (!Resources::estimate(choice, problem.formula, problem.chip)
              .hasRoomForResult(problem.chip) ||
         !findExcess(choice, problem).empty()) {
    if (choice.stages > 2 && (route == Route::WGMMA || choice.tile[2] == 16))
      --choice.stages;
    else if (choice.tile[2] > 16)
      choice.tile[2] /= 2;
    else if (route != Route::WGMMA && choice.tile[0] > 16)
      choice.tile[0] /= 2;
    else
      break;
  }
  return choice;
}

Choices raddle::chooseForAttention(const Problem &problem,
                                   const Products &products) {
  Route route = chooseRoute(problem, products);
  int64_t multiprocessors = problem.chip.multiprocessors;
  const Poly &rows = problem.getExtent(Row);
  Poly allRows = problem.getExtent(Batch) * rows;
  Choices choices;
  auto addSplit = [&](Choice choice, const Poly &work, int64_t most) {
    choice.split = multiprocessors * (choice.route == Route::WGMMA ? 1 : 2);
    problem.require(choice, work, most);
    problem.require(choice, kSplitKeys, problem.getExtent(K));
    choices.push_back(choice);
  };

  Choice decode = fit(problem, products,
                      route == Route::WGMMA ? Route::MMA : route, kDecodeRows);
  problem.require(decode, rows, kDecodeRows);
  addSplit(decode, problem.getExtent(Batch), multiprocessors);
  if (rows.asConstant())
    choices.push_back(decode);

  Choice small = fit(problem, products, route, 64);
  addSplit(small, allRows, 64 * multiprocessors / 2);
  if (route != Route::FMA) {
    Choice large = fit(problem, products, route, 128);
    problem.require(large, 65, rows);
    // On `wgmma` a multiprocessor holds one block, so small tiles pay only
    // while they fit in one wave.
    problem.require(large,
                    route == Route::WGMMA ? 64 * multiprocessors + 1
                                          : 128 * multiprocessors,
                    allRows);
    choices.push_back(large);
  }
  choices.push_back(small);
  return choices;
}
