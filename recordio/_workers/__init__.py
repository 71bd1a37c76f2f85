"""Pools of threads or processes that give results in the order of their tasks."""

from recordio._workers.base import InlinePool, Pool, WorkerError
from recordio._workers.memory import BlockCache, Empty
from recordio._workers.processes import ProcessPool
from recordio._workers.threads import ThreadPool
