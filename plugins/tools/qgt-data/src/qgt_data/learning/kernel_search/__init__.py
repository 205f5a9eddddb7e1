"""The SVM and ridge search that every graph kernel shares.

A kernel machine scores a graph x as f(x) = b + sum_i w_i K(x, x_i) over the training graphs x_i,
with one (w, b) for each *output*: a target, a 0/1 task, or a pair of classes. The strength C says
how closely it fits. Inner folds of the training graphs choose C, and their held-out scores also
fit the sigmoid that turns a score into a probability.

    KernelLearner   graphs in, predictions out: a Model over one or several Kernels
    KernelSearch    Gram matrices in: scores one, and fits a KernelMachine to it
    KernelMachine   the fitted weights: kernel rows in, predictions and probabilities out
"""

from qgt_data.learning.kernel_search.learner import KernelLearner
from qgt_data.learning.kernel_search.machine import KernelMachine, Outputs
from qgt_data.learning.kernel_search.search import (
    MATRICES_PER_FIT,
    Choice,
    KernelSearch,
    MatrixFilter,
    first_best,
    log_grid,
    submatrix,
)

__all__ = [
    "MATRICES_PER_FIT",
    "Choice",
    "KernelLearner",
    "KernelMachine",
    "KernelSearch",
    "MatrixFilter",
    "Outputs",
    "first_best",
    "log_grid",
    "submatrix",
]
