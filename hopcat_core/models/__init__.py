"""Typed Data Vault, Business Vault and dimensional models. YAML and Hop files both become these."""

from hopcat_core.models.modelset import ModelSet
from hopcat_core.models.table import Layer, Model, Query, Table, Target

__all__ = ["Layer", "Model", "ModelSet", "Query", "Table", "Target"]
