"""The hand-written SVM and vector loops, against what would replace them. Needs QGT_DATA.

OMP_NUM_THREADS=1 python tests/benchmarks/graphqntk_plumbing.py
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial
from sklearn.svm import SVC

import qgt_data
from qgt_data.learning.kernel_search import log_grid
from qgt_data.learning.kernel_search.svm import MAX_STEPS, svm_path
from qgt_graphqntk import GraphNTK
from qgt_graphqntk.kernel.native import loops, strips
from qgt_graphqntk.learning.trials import Matrix

GRIDS = [
    ("MUTAG", "the paper's", (1, 5), ("normalized", "raw-by-smallest"), 120),
    ("MUTAG", "default", (1, 3, 5), ("normalized", "raw"), 13),
    ("PTC", "default", (1, 3, 5), ("normalized", "raw"), 13),
    ("IMDBBINARY", "default", (3,), ("normalized",), 13),
]
ARC = Chebyshev.interpolate(lambda gap: 1 / np.sinc(np.arccos(1 - gap) / np.pi), 13, domain=[0, 1])
ARC = tuple(ARC.convert(kind=Polynomial).coef / np.pi)

plain = njit(error_model="numpy", _nrt=False, fastmath={"contract", "nnan", "nsz"})


def seconds(function, *args, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return min(times)


def libsvm_path(gram, signs, strengths):
    """It ends early where ours does."""
    for strength in strengths:
        fitted = SVC(kernel="precomputed", C=strength, max_iter=MAX_STEPS).fit(gram, signs)
        if np.abs(fitted.dual_coef_).max() < strength or fitted.fit_status_:
            break


def svm():
    for name, grid, depths, scalings, count in GRIDS:
        data = qgt_data.load(Path(os.environ["QGT_DATA"], f"gin/{name}.zip"))
        train, strengths, totals = data.folds[0][0], np.array(log_grid(count)), np.zeros(2)
        signs = np.where(data.targets == data.targets[0], 1.0, -1.0)[train]
        for kernel in (GraphNTK(d, scale=s) for d in depths for s in ("uniform", "degree")):
            normalised = kernel.fit_transform(data)
            for matrix in (Matrix(normalised, kernel.log_diagonal_, how) for how in scalings):
                job = matrix.in_units_of(train).part(train, train), signs, strengths
                totals += seconds(svm_path, *job, repeats=2), seconds(libsvm_path, *job)
        ours, theirs = totals
        print(f"{name}, {grid} C: {ours:.3f} s, scikit-learn {theirs:.2f} s, {theirs / ours:.0f}x")


@plain
def combine(starts, columns, values, matrix, out):
    """The sparse product, two terms at a time."""
    for row in range(len(out)):
        first, end, line = starts[row], starts[row + 1], out[row]
        value, term = values[first], matrix[columns[first]]
        for j in range(len(line)):
            line[j] = value * term[j]
        for k in range(first + 1, end, 2):
            other = min(k + 1, end - 1)
            a, b = values[k], values[other] * (other > k)
            x, y = matrix[columns[k]], matrix[columns[other]]
            for j in range(len(line)):
                line[j] += a * x[j] + b * y[j]


@plain
def sandwich(starts, columns, values, matrix, halfway, turned, out):
    combine(starts, columns, values, matrix, halfway)
    for first in range(0, len(matrix), 8):
        for j in range(len(matrix)):
            for k in range(8):
                turned[j, first + k] = halfway[first + k, j]
    combine(starts, columns, values, turned, out)


@plain
def relu_layers(covariance, tangent, factors, layers):
    to_correlation, to_tangent, gain = factors[0], factors[1], factors[2]
    for i in range(len(covariance)):
        s, t, own_s, own_t, own_gain = (
            covariance[i],
            tangent[i],
            to_correlation[i],
            to_tangent[i],
            gain[i],
        )
        for j in range(len(s)):
            s[j] *= own_s * to_correlation[j]
            t[j] *= own_t * to_tangent[j]
        for _ in range(layers):
            for j in range(len(s)):
                size = min(abs(s[j]), 1.0)
                gap, odd, even = 1 - size, ARC[13], ARC[12]
                square, sine = gap * gap, np.sqrt(gap * (1 + size))
                odd, even = odd * square + ARC[11], even * square + ARC[10]
                odd, even = odd * square + ARC[9], even * square + ARC[8]
                odd, even = odd * square + ARC[7], even * square + ARC[6]
                odd, even = odd * square + ARC[5], even * square + ARC[4]
                odd, even = odd * square + ARC[3], even * square + ARC[2]
                odd, even = odd * square + ARC[1], even * square + ARC[0]
                derivative = 0.5 + np.copysign(0.5 - sine * (odd * gap + even), s[j])
                after = np.copysign(size, s[j]) * derivative + sine * (1 / np.pi)
                s[j], t[j] = after, t[j] * derivative + after * own_gain * gain[j]


def vectors(n=384):
    """One block on a pair of tiles: two sums over a molecule-like graph, and two ReLU layers."""
    rng, space = np.random.default_rng(0), strips.Workspace()
    bonds = np.eye(n) + np.eye(n, k=1) + np.eye(n, k=-1) + np.diag(rng.random(n - 5) < 0.2, 5)
    mixing, matrix = strips.PaddedCsr.of(scipy.sparse.csr_array(bonds)), rng.random((n, n))
    (s, t), factors = (space.strips(name, n, n) for name in "ST"), np.ones((3, n))
    strips.fill_strips(s, matrix)
    t[:], scratch = s, [matrix.copy() for _ in range(3)]
    ours = 2 * seconds(loops.sandwich, mixing, s, mixing, space, "sum", repeats=30)
    ours += seconds(loops.relu_layers, s, t, t, factors, factors, 2, repeats=30)
    theirs = 2 * seconds(sandwich, *mixing, matrix, *scratch, repeats=30)
    theirs += seconds(relu_layers, matrix, scratch[0], factors, 2, repeats=30)
    print(f"A block: {ours * 1e6:.0f} us, plain loops {theirs * 1e6:.0f} us, {theirs / ours:.2f}x")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Solver terminated early")
    svm()
    vectors()
