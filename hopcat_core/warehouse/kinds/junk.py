"""A junk dimension gets each combination of its fields once. NULL matches NULL.

stored               query returns    added
key 1: web, gift     web, gift        key 2: shop, NULL
                     shop, NULL
                     shop, NULL
"""

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.vault import Recipe
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, union
from hopcat_core.warehouse.sql.values import as_text


def check(review: Review[Junk]) -> None:
    if review.empty:
        review.state.count_anew()


def load(load: Load[Junk]) -> None:
    table, engine = load.table, load.engine
    fields, key = Working(load, "k", table.fields), load.column(table.surrogate)
    selects = []
    for query in table.rows:
        relation, source = load.query(query, table.query_fields)
        values = fields.put(source[name] for name in table.fields)
        if table.surrogate_source:
            values["sk"] = load.put(table.surrogate, source[table.surrogate_source])
        load.check(relation)
        selects.append(f"SELECT {aliased(values)} FROM {relation}")

    row = fields.row("n.{}") | {table.load_date: engine.literal(load.load_date), table.surrogate: "n.sk"}
    if not table.surrogate_source:
        count = f"row_number() OVER (ORDER BY {', '.join(fields.grouping('n.{}'))})"
        row[table.surrogate] = f"(SELECT coalesce(max({key}), 0) FROM {load.name}) + {count}"
    if table.hash_column:  # Hop's recipe for these, which is not the vault's
        text = engine.concat_with(
            "'|'", (f"coalesce({as_text(engine, value)}, 'null')" for value in fields.values("n.{}"))
        )
        recipe = Recipe(algorithm=table.algorithm, form="string")
        row[table.hash_column] = keys.stored_form(engine, recipe, engine.digest(table.algorithm, f"({text})"))
    stored = f"(SELECT {aliased(fields.stored())} FROM {load.name})"
    known = f"SELECT 1 FROM {stored} AS t WHERE {fields.match('n', 't')}"
    rest = f"FROM (SELECT DISTINCT * FROM {union(selects)} AS a) AS n WHERE NOT EXISTS ({known})"
    new, added = engine.scratch(load.select(row, rest))
    if not added:
        return
    both = union((f"SELECT {key} FROM {new}", f"SELECT DISTINCT {key} FROM {load.name}"))
    if found := engine.first(f"SELECT {key} FROM {both} AS x GROUP BY {key} HAVING count(*) > 1"):
        raise LoadError(f"Two combinations of its fields get the key {found[0]}. Use numbers as its keys.")
    load.refuse_if_late(True)
    load.append(f"SELECT {load.columns} FROM {new}")
