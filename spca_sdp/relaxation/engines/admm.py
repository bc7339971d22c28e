"""The built-in engine: ADMM, in Douglas-Rachford form, on NumPy and LAPACK.

The state is one matrix, Y - U / step. Shrinking it splits it into the sparse Y and the multiplier
U; Z is the projection of Y + (S + U) / step onto the Fantope. At a solution Z equals Y.
"""

import math
from dataclasses import replace

import numpy as np

from spca_sdp._budget import expired
from spca_sdp._linalg import top_eigenpairs
from spca_sdp._typing import Floats, Indices, Mask
from spca_sdp.relaxation.engines.anderson import Anderson
from spca_sdp.relaxation.engines.projection import FantopeProjector
from spca_sdp.relaxation.engines.shrinking import Shrinker
from spca_sdp.relaxation.engines.task import Solution, Task
from spca_sdp.relaxation.iterate import Iterate
from spca_sdp.relaxation.primal import Primal

OVER_RELAXATION = 1.6
_CHECK_EVERY = 5
_SINGLE_PRECISION_SIZE = 200


def solve_admm(task: Task, guess: Iterate) -> Solution:
    problem, size = task.problem, len(guess.S)
    scale = float(np.abs(guess.S).max()) or 1.0
    magnitude = max(abs(float(np.vdot(guess.S, guess.Z))) / problem.rank, scale)
    coarse = size >= _SINGLE_PRECISION_SIZE and task.accuracy > 5e-5 * magnitude * problem.rank
    dtype = np.float32 if coarse else np.float64
    S: Floats = guess.S.astype(dtype)
    step = guess.step or magnitude
    state: Floats = (guess.Z - guess.U / step).astype(dtype)
    shrink = Shrinker(task, guess.active)
    np.fill_diagonal(state, guess.Z.diagonal() + shrink.held.any() * guess.weights / step)
    anderson = Anderson(state, memory=8 if size <= 500 else 4)
    spread = problem.rank**2 / max(float(np.vdot(guess.Z, guess.Z)), 1e-9)  # at most the rank of Z
    project = FantopeProjector(problem.rank, int(min(spread, size / 3)))

    upper, best_dual, lower, best_factor = math.inf, (guess.U, shrink.weights), -math.inf, None
    for iteration in range(1, task.max_iterations + 1):
        clipped = shrink(state, step)
        Y = state - clipped
        factor = project(Y - clipped + S / step)
        Z = factor @ factor.T

        last = iteration == task.max_iterations or expired()
        if last or iteration % _CHECK_EVERY == 0:
            U, price = -step * clipped, shrink.price
            M = S + U
            middle = float(np.vdot(M, Z)) + price
            point = _best_primal(task, guess.active, S, factor, shrink.used(Y))
            low = task.floored_value(point[0])
            high = float(project.eigenpairs(M, problem.rank)[0][: problem.rank].sum()) + price
            exact = not project.is_tracking
            if not exact and (last or task.is_met(max(low, lower), high)):
                estimate, exact = high, True
                high = float(top_eigenpairs(M, problem.rank)[0][: problem.rank].sum()) + price
                if high - estimate > 0.3 * task.accuracy:
                    project.forget()  # a rising eigenvector was missed
            if exact and high < upper:
                upper, best_dual = high, (U, shrink.weights)
            if low > lower:
                lower, best_factor = low, point[1]
            if last or task.is_met(lower, upper):
                break
            # A larger step makes Z feasible sooner, a smaller one lowers the eigenvalue sooner.
            tiny = 1e-2 * max(min(upper, high) - lower, 1e-12 * magnitude)
            change = (max(middle - low, tiny) / max(high - middle, tiny)) ** 0.4
            change = min(max(change, 1 / 3), 10.0)
            due = iteration % (_CHECK_EVERY * (1 + iteration // 50)) == 0
            if due and not 1 / 1.4 < change < 1.4 and 1e-4 < step * change / magnitude < 1e5:
                state = Y + clipped / change
                step *= change
                anderson.reset()
                continue
        state = anderson.advance(state, OVER_RELAXATION * (Z - Y))

    assert best_factor is not None
    primal = _exact(task, guess, best_factor)
    iterate = replace(task.with_dual(guess, *best_dual), Z=primal.dense(), step=step)
    return Solution(primal, iterate, iteration, task.is_met(lower, upper))


def _best_primal(
    task: Task, active: Indices, S: Floats, factor: Floats, used: Mask
) -> tuple[Primal, Floats]:
    """Z repaired, with or without the features that the sparse iterate has let go of."""
    factors = [factor]
    if task.problem.rank == 1 and not used.all():
        trimmed = factor * used[:, None]
        if (length := np.linalg.norm(trimmed)) > 0.5:
            factors.append(trimmed / length)
    options = [(Primal.on_block(task.problem, active, S, option), option) for option in factors]
    return max(options, key=lambda option: task.floored_value(option[0]))


def _exact(task: Task, guess: Iterate, factor: Floats) -> Primal:
    """The same point, feasible to float64 precision."""
    factor, block = factor.astype(np.float64), (task.problem, guess.active, guess.S)
    if task.problem.rank == 1:
        return Primal.on_block(*block, factor / np.linalg.norm(factor))
    vectors, roots, _ = np.linalg.svd(factor, full_matrices=False)
    return Primal.projected(*block, roots**2, vectors)
