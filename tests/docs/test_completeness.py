"""The reference has every key, command and option, written as one, on a page about its subject."""

import inspect
import re
from functools import cache

import click
import msgspec
import pytest
from docs.manual import REFERENCE, blocks, code_spans, commands, text_of

from hopcat_core.models.yaml import FILE_TYPES
from hopcat_core.project.config import ProjectConfig

# The pages that may document the keys of each struct of the YAML files.
PAGES_OF_STRUCT = {
    "ProjectConfig ConnectionSettings Schedules TableSettings": "project",
    "Group": "project personal-data",
    "EnvironmentSettings": "environments",
    "PipelineRows": "project from-hop",
    "KeepUndo": "plan-and-undo",
    "NotifySettings": "status",
    "OpenLineageSettings": "lineage",
    "HarvestSettings GateSettings Severities": "drift",
    "QualitySettings QualityModes RuleSpec": "quality",
    "ModelFile SqlModelFile TableSpec QuerySpec": "models",
    "VaultFile VaultTableSpec HashSpec ColumnNames": "models",
    "HubSpec LinkSpec SatelliteSpec StatusSpec ReferenceSpec": "models",
    "EffectivitySpec TransactionSpec": "relationships",
    "BusinessFile Scd2Spec PitSpec SqlSpec": "models",
    "CurrentSpec": "bi",
    "DimensionalFile DimensionColumnNames DimensionSpec AttributeSpec CalendarSpec": "models",
    "JunkSpec RangeSpec BandSpec FactSpec RoleSpec": "models",
}

# The pages that may document the options of each command, besides commands.md.
PAGES_OF_COMMAND = {
    "demo update": "",
    "init model": "init",
    "catalog": "catalog files queries-and-functions derived-fields personal-data",
    "harvest history apply gate": "drift",
    "quality": "quality",
    "plan undo": "plan-and-undo",
    "erase": "personal-data",
    "run dev": "dagster",
    "verify": "verify",
    "status": "status",
    "lineage export": "lineage",
    "dataset": "data-sets",
}


def pages_of(name, subjects):
    pages = next((pages for names, pages in subjects.items() if name in names.split()), None)
    assert pages is not None, f"Say at the top of this file which page documents {name}."
    return pages.split()


@cache
def read(*names):
    return text_of(REFERENCE[name] for name in names)


@cache
def keys_in(text):
    """A key is a whole code span, or is written as in YAML in a span or an example: `a: 1`, `{b, c}`."""
    spans = code_spans(text)
    yaml = re.sub(r"(?m)(^| )#.*", "", "\n".join([*spans, *blocks(text, "yaml")]))
    before_colon = re.findall(r"(?m)(?:^ *(?:- )?|[{,\[] ?)(\w+):(?!\S)", yaml)
    in_braces = [key for keys in re.findall(r"\{(\w+(?:, \w+)+)\}", yaml) for key in keys.split(", ")]
    return {*spans, *before_colon, *in_braces}


@cache
def options_in(text):
    """An option has its dashes, and is in a code span or in a command of an example."""
    examples = "\n".join(blocks(text, "sh", "console", "")).replace("\\\n", " ")
    code = "\n".join([*code_spans(text), *re.findall(r"(?m)^(?:\$ )?hopcat .*", examples)])
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", code.replace("[no-]", "")))


def structs(kind, found):
    """Collects the structs that a type can hold."""
    if isinstance(kind, msgspec.inspect.StructType):
        if kind.cls in found:
            return found
        found[kind.cls] = kind.fields
        inner = [field.type for field in kind.fields]
    else:
        inner = [getattr(kind, name) for name in ("item_type", "value_type", "type") if hasattr(kind, name)]
    for part in (*inner, *getattr(kind, "types", ())):
        structs(part, found)
    return found


def all_keys():
    """Each key of hopcat.yaml and the models, with the name of the struct that first declares it."""
    found = {}
    for file_type in (ProjectConfig, *FILE_TYPES.values()):
        structs(msgspec.inspect.type_info(file_type), found)
    for struct, fields in found.items():
        for field in fields:
            bases = [base for base in struct.__mro__ if field.name in inspect.get_annotations(base)]
            yield bases[-1].__name__, field.encode_name


def undocumented_keys(read):
    missing = set()
    for struct, key in all_keys():
        pages = pages_of(struct, PAGES_OF_STRUCT)
        spelling = key.upper() if struct == "Severities" else key  # these are the names of findings
        if not {key, spelling} & keys_in(read(*pages)):
            missing.add(f"{struct}.{key} in {' or '.join(pages)}")
    return sorted(missing)


def undocumented_options(read):
    missing = []
    for words, command in commands():
        pages = ["commands", *(pages_of(words[0], PAGES_OF_COMMAND) if words else ())]
        text = read(*pages)
        for option in command.params:
            if not isinstance(option, click.Option) or option.hidden:
                continue
            names = {*option.opts, *option.secondary_opts}
            # The settings of a contract and of the gate are listed once, as keys, and each has an option.
            setting = option.opts[0].removeprefix("--").replace("-", "_")
            is_listed_setting = words[:1] in (("catalog",), ("gate",)) and setting in keys_in(text)
            if not names & options_in(text) and not is_listed_setting:
                missing.append(f"{' '.join(words)} {option.opts[0]} in {' or '.join(pages)}")
    return missing


def test_every_key_is_documented():
    assert undocumented_keys(read) == []


def test_every_option_is_documented():
    assert undocumented_options(read) == []


def test_every_command_is_listed():
    rows = [line for line in read("commands").splitlines() if line.startswith("| `hopcat ")]
    listed = [re.findall(r"[\w-]+", " ".join(code_spans(row.split(" | ")[0]))) for row in rows]
    assert [words for words, _ in commands() if not any(set(words) <= set(row) for row in listed)] == []


@pytest.mark.parametrize(
    ("instead", "passes"),
    [
        ("| `cadence` | How often. |", True),
        ("Write `cadence: daily`.", True),
        ("```yaml\npits:\n  pit_order: {cadence: daily}\n```", True),
        ("The cadence: how often.", False),
        ("Run `hopcat lineage cadence`.", False),
        ("```yaml\nname: cadence  # cadence: daily\n```", False),
        ("```python\ncadence: str\n```", False),
    ],
)
def test_a_key_counts_only_as_a_key(instead, passes):
    def reworded(*names):
        return f"{read(*names).replace('cadence', 'rhythm')}\n{instead}\n"

    assert any(line.startswith("PitSpec.cadence ") for line in undocumented_keys(reworded)) != passes


def test_a_key_on_a_page_about_something_else_does_not_count():
    def moved(*names):
        return read(*names).replace("cadence", "rhythm") + ("`cadence`" if "quality" in names else "")

    assert any(line.startswith("PitSpec.cadence ") for line in undocumented_keys(moved))


def test_an_option_counts_only_with_its_dashes():
    def reworded(*names):
        return read(*names).replace("--offline", "offline")

    assert any(line.startswith("model check --offline ") for line in undocumented_options(reworded))
