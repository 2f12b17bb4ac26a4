"""Makes a failing program smaller while it fails in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from program import Program
from recipe import Recipe, build


def cost(program: Program) -> tuple[int, int]:
    lines = program.text.count("\n") + program.text.count("?") // 2
    return lines, sum(value.data.size for value in program.arguments + program.results)


class Shrinker:
    def __init__(
        self,
        recipe: Recipe,
        program: Program,
        fails: Callable[[Program], bool],
        runs: int,
    ) -> None:
        self.recipe, self.program, self.fails, self.runs = recipe, program, fails, runs

    def names(self) -> list[str]:
        """The steps' results that the program has, in order."""
        names = [f"%{step.prefix}{i}" for step in self.recipe.steps for i in range(6)]
        return [name for name in names if name in self.program.text]

    def candidates(self) -> Iterator[Recipe]:
        """Each is made from the best recipe so far, the largest gains first."""
        for name in self.names():
            yield replace(self.recipe, results=(name,))
        for name in self.recipe.results:
            if others := tuple(other for other in self.recipe.results if other != name):
                yield replace(self.recipe, results=others)
        for name in reversed(self.names()):
            if name not in self.recipe.results:
                yield replace(self.recipe, cuts=self.recipe.cuts | {name})
        yield replace(self.recipe, dynamic_percent=0)
        for step in reversed(self.recipe.steps):
            steps = tuple(other for other in self.recipe.steps if other != step)
            yield replace(self.recipe, steps=steps)
        for i in reversed(range(len(self.recipe.steps))):
            for j in range(len(self.recipe.steps[i].choices)):
                for keep_half in (False, True):
                    steps = self.recipe.steps
                    choices = list(steps[i].choices)
                    if choices[j] > keep_half:
                        choices[j] = choices[j] // 2 if keep_half else 0
                        step = replace(steps[i], choices=tuple(choices))
                        yield replace(
                            self.recipe, steps=(*steps[:i], step, *steps[i + 1 :])
                        )

    def shrink(self) -> Program:
        tried = set()
        start = None
        while start is not self.recipe:
            start = self.recipe
            for recipe in self.candidates():
                if self.runs <= 0:
                    return self.program
                program = build(recipe)
                if program is None or cost(program) >= cost(self.program):
                    continue
                if (key := (program.text, cost(program))) not in tried:
                    tried.add(key)
                    self.runs -= 1
                    if self.fails(program):
                        self.recipe, self.program = recipe, program
        return self.program
