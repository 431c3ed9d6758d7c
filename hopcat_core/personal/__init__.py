"""Personal data: which columns hold it, whose it is, and how a row tells that. No connection is opened.

marks       follows each marked field down the column lineage of all groups
owners      says which hub's key a marked field belongs to
ways        says by which of a table's columns the rows of such a key are found
"""

from hopcat_core.personal.marks import Marks, marks_of, project_marks, watch

__all__ = ["Marks", "marks_of", "project_marks", "watch"]
