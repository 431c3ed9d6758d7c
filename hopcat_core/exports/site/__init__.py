"""The group as one HTML file that needs no server, network or other file.

The Python modules here gather one JSON document. The modules in `scripts/` draw the pages from it,
starting at `main.js`.
"""

from base64 import b64encode
from html import escape
from pathlib import Path
from string import Template

import msgspec

from hopcat_core.exports.bus_matrix import bus_matrix
from hopcat_core.exports.site.contracts import contracts_part
from hopcat_core.exports.site.graph import graph_part
from hopcat_core.exports.site.harvests import harvests_part
from hopcat_core.exports.site.states import states_part
from hopcat_core.models import ModelSet
from hopcat_core.ops import now
from hopcat_core.status import project_status

RUNS = 20
_FOLDER = Path(__file__).parent
_STYLES = ("base.css", "widgets.css", "pages.css", "graph.css", "phone.css")


def site(models: ModelSet, *, runs: int = RUNS) -> str:
    """The page, with the latest `runs` harvests. It holds names, types, SQL and counts, and no data."""
    status = project_status(models.project, opened=[models])
    document = {
        "group": models.name,
        "description": models.group.description,
        "made": now(),
        "bus": bus_matrix(models),
        **states_part(models, status),
        **contracts_part(models),
        **graph_part(models),
        **harvests_part(models, runs, status.verdict),
    }
    return Template((_FOLDER / "page.html").read_text("utf-8")).substitute(
        title=escape(f"{models.project.name} · {models.name}"),
        style="\n".join((_FOLDER / "styles" / name).read_text("utf-8") for name in _STYLES),
        modules=_json({"imports": _modules()}),
        data=_json(document),
    )


def _json(value: object) -> str:
    """JSON that cannot end the `<script>` element that holds it."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def _modules() -> dict[str, str]:
    """Each script as a `data:` address, by the name that the others import it under: `site/dom.js`."""
    scripts = _FOLDER / "scripts"
    modules = {}
    for path in sorted(scripts.rglob("*.js")):
        name = f"site/{path.relative_to(scripts).as_posix()}"
        source = f"{path.read_text('utf-8')}//# sourceURL={name}"
        modules[name] = f"data:text/javascript;base64,{b64encode(source.encode()).decode()}"
    return modules
