from . import ga as ga
from . import networks as networks
from . import nn as nn
from . import views as views
from .callbacks import Listener as Listener
from .errors import GsomError as GsomError
from .estimators.anomaly import SOMAnomalyDetector as SOMAnomalyDetector
from .estimators.base import load as load
from .estimators.description import Description as Description
from .estimators.evolving import EvolvingFuzzyKohonen as EvolvingFuzzyKohonen
from .estimators.fuzzy_c_means import FuzzyCMeans as FuzzyCMeans
from .estimators.search import GeneticSearchCV as GeneticSearchCV
from .estimators.som import SOM as SOM
from .estimators.supervised import SOMClassifier as SOMClassifier
from .estimators.supervised import SOMRegressor as SOMRegressor
from .features.columns import Column as Column
from .features.encoder import Encoder as Encoder
from .features.windows import windows as windows
from .grid import Grid as Grid
from .io.checkpoint import Checkpoint as Checkpoint
from .io.tables import read_table as read_table
from .maps.cluster.tree import ClusterTree as ClusterTree
from .maps.genetic.settings import Genetics as Genetics

__version__: str
__all__: list[str]
