"""Personal data: which columns hold it, whose it is, and how a row tells that. No connection is opened.

marks       follows each marked field down the column lineage of all groups
owners      says which hub's key a marked field belongs to
ways        says by which of a table's columns the rows of such a key are found
rereading   finds the values that a load reads from a source by another way than its deliveries
"""

from hopcat_core.personal.marks import Marks, marks_of, project_marks, watch

__all__ = ["Marks", "marks_of", "project_marks", "watch"]
