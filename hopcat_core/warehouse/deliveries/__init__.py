"""What came in. Each wave looks at a source once, and keeps what changed until every table has taken it in.

reading     looks at a source, in place or through Arrow
deriving    works out its rows' derived fields and row filter
shaping     blanks what is outside the filter, and what was erased
erased      knows the keys whose personal values no look or query may bring back
merging     works out what that look changes in the source's copy (`copies`), `deletions` included
receiving   stores that as a delivery in the source's `inbox`
turns       says which table takes in which delivery (`parts`), under which load date
stage       gives a table its rows for a turn, as a `feed`
content     holds a delivery that would delete or empty too much
"""
