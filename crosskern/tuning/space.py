"""The configurations of a program, and the orders in which they are tried."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import product

Tune = dict[str, int]


class Space:
    """`compiled` names the values that reach the compiler. The others only change launches."""

    def __init__(self, choices: Mapping[str, tuple[int, ...]], compiled: Collection[str]) -> None:
        self.choices = dict(choices)
        self.size = math.prod(map(len, choices.values()))
        self.compiled = [name for name in choices if name in compiled]
        self._names = [*self.compiled, *(name for name in choices if name not in compiled)]

    def key(self, tune: Tune) -> tuple[int, ...]:
        return tuple(tune[name] for name in self.choices)

    def build_key(self, tune: Tune) -> tuple[int, ...]:
        return tuple(tune[name] for name in self.compiled)

    def in_order(self) -> Iterator[Tune]:
        """The defaults first, and those that share a build side by side."""
        for values in product(*(self.choices[name] for name in self._names)):
            chosen = dict(zip(self._names, values, strict=True))
            yield {name: chosen[name] for name in self.choices}

    def scattered(self) -> Iterator[Tune]:
        """Each once and evenly spread, with no list of them all."""
        stride = self.size * 618_033_988_749 // 10**12
        while math.gcd(stride, self.size) != 1:
            stride += 1
        for count in range(self.size):
            rest, tune = count * stride % self.size, {}
            for name, values in self.choices.items():
                rest, index = divmod(rest, len(values))
                tune[name] = values[index]
            yield tune


class Guide:
    """Optuna's Parzen estimator proposes what to try, from the times so far."""

    def __init__(self, space: Space) -> None:
        import warnings

        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._sorted = {n: sorted(values) for n, values in space.choices.items()}
        self._ranges: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.IntDistribution(0, len(values) - 1)
            for name, values in self._sorted.items()
        }
        with warnings.catch_warnings(action="ignore"):  # some releases call it experimental
            sampler = optuna.samplers.TPESampler(multivariate=True, seed=0)
        self._study = optuna.create_study(sampler=sampler)

    def tell(self, tune: Tune, seconds: float) -> None:
        import optuna

        places = {name: values.index(tune[name]) for name, values in self._sorted.items()}
        trial = optuna.trial.create_trial(params=places, distributions=self._ranges, value=seconds)
        self._study.add_trial(trial)

    def propose(self, is_open: Callable[[Tune], bool]) -> Tune | None:
        """None if it only thinks of what has been tried or cannot run."""
        import optuna

        for _ in range(4):
            trial = self._study.ask(self._ranges)
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # `tell` adds the real one
            tune = {name: values[trial.params[name]] for name, values in self._sorted.items()}
            if is_open(tune):
                return tune
        return None
