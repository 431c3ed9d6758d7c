"""A junk dimension gets each combination of its fields once. NULL matches NULL."""

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal
from hopcat_core.models.dimensional import Junk
from hopcat_core.models.vault import Recipe
from hopcat_core.warehouse import keys
from hopcat_core.warehouse.load import Load, aliased, numbered
from hopcat_core.warehouse.values import Value, as_text


def load(load: Load[Junk]) -> None:
    table, engine = load.table, load.engine
    fields = numbered("k", table.fields)
    selects = []
    for query in table.rows:
        relation, source = load.query(query, filter(None, (*table.fields, table.surrogate_source)))
        values = {alias: load.put(name, source[name]) for alias, name in fields.items()}
        if table.surrogate_source:
            values["sk"] = load.put(table.surrogate, source[table.surrogate_source])
        load.check(relation)
        selects.append(f"SELECT DISTINCT {aliased(values)} FROM {relation}")
    typed = [Value(f"n.{alias}", load.stored(name).type) for alias, name in fields.items()]
    known = " AND ".join(
        engine.match(v.sql, load.column(name, "t"), v.type)
        for v, name in zip(typed, table.fields, strict=True)
    )

    row = {name: f"n.{alias}" for alias, name in fields.items()} | {table.load_date: literal(load.load_date)}
    order = ", ".join(engine.bytewise(each.sql) if each.type.kind == "text" else each.sql for each in typed)
    highest = f"(SELECT coalesce(max({load.column(table.surrogate)}), 0) FROM {load.name})"
    row[table.surrogate] = (
        "n.sk" if table.surrogate_source else f"{highest} + row_number() OVER (ORDER BY {order})"
    )
    if table.hash_column:  # Hop's recipe for these, which is not the vault's
        text = " || '|' || ".join(f"coalesce({as_text(engine, each)}, 'null')" for each in typed)
        row[table.hash_column] = keys.stored_form(
            engine,
            Recipe(algorithm=table.algorithm, form="string"),
            engine.digest(table.algorithm, f"({text})"),
        )
    arriving = "\nUNION\n".join(selects)
    new, count = engine.scratch(
        load.select(
            row, f"FROM ({arriving}) AS n WHERE NOT EXISTS (SELECT 1 FROM {load.name} AS t WHERE {known})"
        )
    )
    if not count:
        return
    key = load.column(table.surrogate)
    both = f"SELECT {key} FROM {new} UNION ALL SELECT {key} FROM {load.name} WHERE {key} IN (SELECT {key} FROM {new})"
    if found := engine.first(f"SELECT {key} FROM ({both}) AS x GROUP BY {key} HAVING count(*) > 1"):
        raise LoadError(
            f"Two different combinations of {', '.join(table.fields)} get the key {found[0]}. Use numbers as keys."
        )
    load.refuse_if_late(True)
    load.append(f"SELECT {load.columns} FROM {new}")
