from .dataset import Dataset as Dataset
from .splits import Split as Split
from .splits import k_folds as k_folds
from .splits import split as split
