from bookshop import CONFIG, bookshop, create_sources, crm


def stages(document):
    return [stage["status"] for stage in document["stages"]]


def test_a_new_project_has_never_run_and_status_writes_nothing(home, hopcat):
    bookshop(home)
    assert stages(hopcat(home, "status", "--json")) == [*["NEVER RUN"] * 5, "", "NEVER RUN", ""]
    assert not (home / "data").exists()


def test_status_follows_drift_and_loads(home, hopcat):
    quality = "    gate: {hold: affected}\n    quality: {sources: {orders: {min_rows: 2, severity: warning}}}"
    bookshop(home, {"hopcat.yaml": CONFIG + quality})
    create_sources(home)
    crm(home, "INSERT INTO orders (order_id, customer_id) VALUES (1, 1)")
    for command in ("harvest", "update"):
        hopcat(home, command)
    assert stages(hopcat(home, "status", "--json"))[:5] == ["WARNING", "WARNING", "OK", "OK", "OK"]

    crm(home, "ALTER TABLE customer DROP COLUMN city")
    for command in ("harvest", "quality"):
        hopcat(home, command)
    hopcat(home, "update", exits=1)
    (home / "crm.sqlite").unlink()
    document = hopcat(home, "status", "--json")
    assert stages(document)[:5] == ["BLOCKING", "BLOCKING", "HELD", "HELD", "HELD"]
    assert [(p["severity"], p["subject"]) for p in document["problems"]] == [
        ("BLOCKING", "customer.city"), ("WARNING", "orders"),
    ]  # fmt: skip
    assert "5 tables, 1 held" in hopcat(home, "status")
