from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .outputs import write_comparison as write_comparison
