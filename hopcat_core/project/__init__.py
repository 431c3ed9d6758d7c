"""A project: `hopcat.yaml`, its variables, connections and resource definition groups."""

from hopcat_core.project.connections import Connection
from hopcat_core.project.project import OPS, WAREHOUSE, Project

__all__ = ["OPS", "WAREHOUSE", "Connection", "Project"]
