"""Each command on the demo, against `import dagster`. The best of five."""

import sys

from benchmarks.measure import HOPCAT, folder, timed

COMMANDS = (
    "--help", "catalog list", "catalog read customer", "history", "status", "lineage customer.city",
    "model check", "gate", "harvest", "quality", "export site", "update", "run",
)  # fmt: skip


def best(*command):
    return min(timed(*command).seconds for _ in range(5))


def main():
    importing = best(sys.executable, "-c", "import dagster")
    print(f"{'import dagster':24} {importing:5.2f} s")
    with folder() as home:
        timed(HOPCAT, "demo", home)
        for command in COMMANDS:
            seconds = best(HOPCAT, "-C", home, *command.split())
            print(f"{command:24} {seconds:5.2f} s  {seconds / importing:4.2f}x", flush=True)


if __name__ == "__main__":
    main()
