from .augmentations import Augmentations as Augmentations
from .method import DistAug as DistAug
from .model import CLASSES as CLASSES
from .model import ImageModel as ImageModel
from .networks import Transformer as Transformer
from .sampling import sample as sample
from .task import Density as Density
from .task import evaluate as evaluate
