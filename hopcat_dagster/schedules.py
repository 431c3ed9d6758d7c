"""A group's schedules, from `hopcat.yaml`."""

import dagster as dg

from hopcat_core.base.errors import ProjectError
from hopcat_core.project import Project
from hopcat_core.project.project import CONFIG_FILE


def group_schedules(project: Project, group: str, slug: str) -> list[dg.ScheduleDefinition]:
    settings = project.config.groups[group].schedules

    def schedule(job: str, cron: str, zone: str, fault: str) -> dg.ScheduleDefinition:
        try:
            return dg.ScheduleDefinition(
                f"{slug}_{job}_schedule",
                job_name=f"{slug}_{job}",
                cron_schedule=cron,
                execution_timezone=zone,
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        except dg.DagsterInvalidDefinitionError:
            raise ProjectError(f"{CONFIG_FILE}, under `groups.{group}.schedules`: {fault}") from None

    found = []
    for job, cron in (("harvest", settings.harvest), ("wave", settings.wave)):
        if cron:
            bad_cron = f"`{job}: {cron}` is not a cron expression. Write five fields, such as '0 5 * * *'."
            bad_zone = f"`time_zone: {settings.time_zone}` is unknown. Write a name such as Europe/Oslo."
            schedule(job, cron, "UTC", bad_cron)  # Dagster raises the same error for both faults
            found.append(schedule(job, cron, settings.time_zone, bad_zone))
    return found
