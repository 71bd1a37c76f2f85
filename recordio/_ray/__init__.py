"""Ray: a cluster that runs tasks, and a dataset as Ray Data."""

from recordio._ray.cluster import Cluster, connect
from recordio._ray.reading import read_ray
