from .comparison import compare as compare
from .controls.weisfeiler_lehman import WeisfeilerLehman as WeisfeilerLehman
from .report.folder import write_comparison as write_comparison
from .results import Comparison as Comparison
