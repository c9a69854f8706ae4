"""Several processes as one job: joining it, its store and barriers, and arrays that cross it."""

from ._processes.cross_host import copy_to_remote_device, make_receive_buffers, receive, send
from ._processes.job import Group, Job, Store, current_job, in_memory_group, initialize, is_initialized, shutdown
from ._processes.process_arrays import broadcast_one_to_all, process_allgather

__all__ = [
    "Group",
    "Job",
    "Store",
    "broadcast_one_to_all",
    "copy_to_remote_device",
    "current_job",
    "in_memory_group",
    "initialize",
    "is_initialized",
    "make_receive_buffers",
    "process_allgather",
    "receive",
    "send",
    "shutdown",
]
