"""A Ray cluster on this machine that speaks to nothing but 127.0.0.1, for tests and benchmarks.

Import this before `ray`, which reads its environment as it is imported.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

# The second keeps Ray on the loopback address, on Linux too.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

import ray
import ray.cluster_utils


@contextmanager
def cluster(*nodes: dict[str, Any]) -> Iterator[str]:
    """Starts nodes with these resources, connects this process, and gives the address."""
    started = ray.cluster_utils.Cluster()
    try:
        # Even with the dashboard and statistics off, this server asks the clouds' metadata
        # addresses where it is, and reports that statistics are off. Ray Data does without it.
        with patch("ray._private.node.Node.start_api_server"):
            for node in nodes:
                started.add_node(**node, node_ip_address="127.0.0.1")
        ray.init(started.address, log_to_driver=False)
        yield started.address
    finally:
        ray.shutdown()
        started.shutdown()
