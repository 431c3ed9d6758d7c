import csv
import json
from xml.etree import ElementTree

from bookshop import CONFIG, MARTS, bookshop
from support import write

ODD_MARTS = (
    MARTS.replace("d_customer:\n    {", '"=1+1":\n    {table: d_customer, ')
    .replace("[d_customer,", '[{customer: "=1+1"},')
    .replace("Retail", "<img src=x>")
)


def test_bus_matrix(home, hopcat):
    bookshop(home, {"marts.yaml": ODD_MARTS})
    table, page = hopcat(home, "export", "bus-matrix", "--json")["written"]
    content = (home / table).read_bytes()
    assert content.startswith(
        b"\xef\xbb\xbfBusiness,Level 1,Level 2,Level 3,Fact,Grain,Model,Model file,Table type,"
    )
    header, row = csv.reader(content.decode("utf-8-sig").split("\n")[:-1])
    assert (header[9:], row[9:]) == (["'=1+1", "d_date"], ["X", "2"])
    assert row[:5] == ["<img src=x>", "Sell", "", "", "f_sales"]
    assert "&lt;img src=x&gt;" in (home / page).read_text()


def test_processes_are_checked_against_their_catalog(home, hopcat):
    catalog = {
        "name": "shop",
        "domain": [{"name": "retail"}, {"name": "Finance"}],
        "level1": [{"name": "Sell", "parentName": "Finance"}, {"name": "Sells", "parentName": "Retail"}],
    }
    write(home, {"metadata/business-process-catalog/shop.json": json.dumps(catalog)})
    bookshop(home)
    assert hopcat(home, "export", "bus-matrix", "--json")["warnings"] == [
        "f_sales: unknown level 1 'Sell'. Did you mean 'Sells'?"
    ]
    write(home, {"hopcat.yaml": CONFIG + "    business_process_catalog: shpo"})
    assert "Did you mean 'shop'" in hopcat(home, "export", "bus-matrix", exits=2)


def test_drawio(home, hopcat):
    bookshop(home, {"marts.yaml": ODD_MARTS.replace("f_sales", "<img src=x>")})
    diagrams = {}
    for path in hopcat(home, "export", "drawio", "--json")["written"]:
        cells = ElementTree.parse(path).findall("diagram/mxGraphModel/root/mxCell")
        labels = {cell.get("id"): cell.get("value") for cell in cells}
        assert len(labels) == len(cells)
        assert not any("html=1" in cell.get("style", "") for cell in cells)
        arrows = {
            (labels[cell.get("source")], labels[cell.get("target")]) for cell in cells if cell.get("edge")
        }
        diagrams[path.partition("work/architecture/")[2].removesuffix(".drawio")] = arrows
    assert set(diagrams) == {
        "solution", "data-inventory", "end-to-end", "models/data-vault", "models/business-vault",
        "models/dimensional", "models/data-vault/vault", "models/business-vault/business",
        "models/dimensional/marts",
    }  # fmt: skip
    assert not diagrams["data-inventory"]
    assert {("crm", "harvest"), ("harvest", "gate"), ("update", "marts"), ("marts", "warehouse")} <= diagrams[
        "solution"
    ]
    assert {("orders", "sat_order"), ("paid_orders", "<img src=x>")} <= diagrams["end-to-end"]
    assert diagrams["models/dimensional"] == {("=1+1", "<img src=x>"), ("d_date", "<img src=x>")}


def test_execution_map(home, hopcat):
    bookshop(home)
    root = ElementTree.parse(hopcat(home, "export", "execution-map", "--json")["written"][0]).getroot()
    names = {node.findtext("id"): node.findtext("name") for node in root.findall("nodes/node")}
    edges = {
        (names[e.findtext("fromNodeId")], e.findtext("edgeType"), names[e.findtext("toNodeId")])
        for e in root.findall("edges/edge")
    }
    assert root.tag == "hop-execution-map"
    assert {
        ("harvest", "READS_FROM", "customer"), ("harvest", "HOP", "gate"), ("update", "EXECUTES", "business"),
        ("business", "GENERATES", "load paid_orders"), ("load paid_orders", "READS_FROM", "sat_order"),
        ("load paid_orders", "WRITES_TO", "paid_orders"),
    } <= edges  # fmt: skip
