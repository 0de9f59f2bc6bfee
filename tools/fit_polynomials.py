"""Print the polynomial coefficients of src/c/simd/activation.h. Needs mpmath."""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 50
Function = Callable[[mp.mpf], mp.mpf]


def fit(target: Function, weight: Function, low: float, high: float, terms: int) -> list[mp.mpf]:
    """Approach the weighted minimax polynomial by Lawson's reweighted least squares."""
    count = 6 * terms
    nodes = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / count / 2) ** 2 for i in range(count)]
    rows = mp.matrix([[weight(x) * x**power for power in range(terms)] for x in nodes])
    values = mp.matrix([weight(x) * target(x) for x in nodes])
    emphasis = [mp.mpf(1)] * count
    for _ in range(12):
        stressed = mp.matrix(
            [[e * rows[i, j] for i, e in enumerate(emphasis)] for j in range(terms)]
        )
        coefficients = mp.lu_solve(stressed * rows, stressed * values)
        errors = [abs(error) for error in rows * coefficients - values]
        emphasis = [e * error / max(errors) for e, error in zip(emphasis, errors, strict=True)]
    print(f"// weighted error {mp.nstr(max(errors), 2)}")
    return list(coefficients)


def main() -> None:
    for digits, exp_terms, tail_terms, reach in ((9, 5, 7, 6.5), (17, 10, 19, 9.0)):
        half = float(mp.log(2)) / 2
        slope = fit(
            lambda r: 2 * mp.expm1(r) / r, lambda r: r / mp.exp(r) / 2, -half, half, exp_terms
        )
        print("twice_exp:", ", ".join(mp.nstr(c, digits) for c in [2, *slope]))
        tail = fit(lambda a: mp.log(mp.ncdf(-a)), lambda a: a * mp.ncdf(-a), 0, reach, tail_terms)
        print("log_tail:", ", ".join(mp.nstr(c, digits) for c in tail))


if __name__ == "__main__":
    main()
